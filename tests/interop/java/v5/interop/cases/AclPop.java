package interop.cases;

import interop.Case;
import interop.Env;

/** What only 5.x has, as a plain account. */
final class AclPop {
    @Case(setup = "acl", apogeeOnly = Acl.WHY)
    static void popsAndRecalls(Env env) throws Exception {
        PopGroups.onlyTheFailedMessageReturns(env.signingAs("shop-app"));
        Timers.aRecalledMessageNeverArrives(env);
    }
}
