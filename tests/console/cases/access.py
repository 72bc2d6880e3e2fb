"""Signing in, and having an account's rights."""

from playwright.sync_api import expect

from console.browser import Visitor
from console.sites import SECRET, Sites


def sign_in(visitor: Visitor, account: str, secret: str = SECRET) -> None:
    visitor.fill({"Access key": account, "Secret key": secret})
    visitor.control("Secret key").press("Enter")


def test_admin_signs_in(visitor: Visitor, sites: Sites) -> None:
    visitor.excuse(401)
    visitor.open(sites.secured, "topics", filter="sal")
    sign_in(visitor, "operator", "not-the-secret")
    visitor.sees("The account was not accepted")
    visitor.shoot("sign-in")
    sign_in(visitor, "operator")
    expect(visitor.rows).to_contain_text(["salaries"])
    visitor.page.reload()
    visitor.sees("operator", "salaries")
    kept = visitor.page.evaluate("({ ...localStorage })")
    assert SECRET not in str(kept)

    # The session ends behind the page's back, as when the console is restarted.
    headers = {"Authorization": f"Bearer {kept['apogee.token']}"}
    assert visitor.page.request.post(
        f"{sites.secured.url}/api/signOut", data={}, headers=headers
    ).ok
    visitor.open(sites.secured, "topic", topic="salaries")
    sign_in(visitor, "operator")
    expect(visitor.stat("Queues")).to_have_text("8")

    visitor.press("Sign out")
    expect(visitor.control("Access key")).to_be_visible()
    assert visitor.page.evaluate("localStorage.length") == 0


def test_plain_account(visitor: Visitor, sites: Sites) -> None:
    site = sites.secured
    site.admin("resetOffsetByTime -g billing -t orders -s 0")
    visitor.excuse(403)
    visitor.open(site, "cluster")
    sign_in(visitor, "shop-app")
    visitor.sees("Only admins see the cluster")
    visitor.shoot("plain-cluster")

    def open_by_name(kind: str, name: str) -> None:
        visitor.open(site, f"{kind}s")
        visitor.sees("may not see the list")
        visitor.fill({f"Filter {kind}s by name": name})
        visitor.press("Open by name")

    open_by_name("topic", "salaries")
    visitor.sees("Not allowed")
    open_by_name("topic", "orders")
    visitor.press("Change topic")
    visitor.fill({"Write queues": "1"})
    visitor.press("Review")
    visitor.press("Confirm")
    visitor.sees("Not allowed")
    assert site.admin("topicRoute -t orders")["queueDatas"][0]["writeQueueNums"] == 8
    visitor.press("Cancel")

    visitor.press("Send a test message")
    visitor.fill({"Body": "two teas", "Keys": "tea"})
    visitor.press("Review")
    visitor.press("Confirm")
    visitor.dialog.get_by_role("link").click()
    expect(visitor.card("Body")).to_contain_text("two teas")

    visitor.open(site, "messages", topic="orders")
    visitor.sees("can still find its messages by id or by key")
    visitor.open(site, "messages", topic="orders", key="tea")
    expect(visitor.rows).to_have_count(1)

    open_by_name("group", "billing")
    expect(visitor.stat("Lag")).to_have_text("1")
    visitor.shoot("plain-group")
    visitor.stat("Dead letters").get_by_role("link").click()
    visitor.sees("This group has no dead letters")
