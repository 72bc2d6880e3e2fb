"""Every action: cancelling changes nothing, and confirming has the effect that mqadmin sees."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from playwright.sync_api import expect

from console.browser import Visitor
from console.clients import send
from console.shop import the_shop
from console.sites import Sites, start_replicas
from harness import ask, await_condition

_LIST_GROUPS = 201


def act(
    visitor: Visitor, begin: Callable[[], None], words: str, state: Callable[[], Any], wanted: Any
) -> None:
    """`begin` leads up to the confirmation, which must say `words`. The result is left open."""

    def posts() -> int:
        return sum(method == "POST" for method, _ in visitor.requests)

    before, earlier_posts = state(), posts()
    assert before != wanted, f"it is {wanted} already"
    begin()
    visitor.sees(words)
    visitor.press("Cancel")
    expect(visitor.page.locator("dialog")).to_have_count(0)
    assert (state(), posts()) == (before, earlier_posts), "cancelling had an effect"

    begin()
    confirm = visitor.dialog.get_by_role("button", name="Confirm")
    confirm.evaluate("button => { button.click(); button.click(); }")
    expect(visitor.dialog.get_by_role("status")).to_contain_text("Done")
    assert posts() == earlier_posts + 1, "it was submitted twice"
    await_condition(lambda: state() == wanted, f"the effect is not {wanted}")


def through_form(visitor: Visitor, button: str, values: dict[str, str]) -> Callable[[], None]:
    def begin() -> None:
        visitor.press(button)
        visitor.fill(values)
        visitor.press("Review")

    return begin


def test_create_and_change_topic(visitor: Visitor, sites: Sites) -> None:
    site = the_shop(sites).site

    def queues() -> list[tuple[int, int]]:
        if "returns" not in site.admin("topicList"):
            return []
        brokers = site.admin("topicRoute -t returns")["queueDatas"]
        return sorted((it["writeQueueNums"], it["perm"]) for it in brokers)

    visitor.open(site, "topics")
    begin = through_form(visitor, "Create topic", {"Topic": "returns", "Write queues": "3"})
    act(visitor, begin, "Create the topic returns on every master", queues, [(3, 6), (3, 6)])
    visitor.follow("returns")

    def change() -> None:
        visitor.press("Change topic")
        visitor.choose("Broker", "broker-b")
        visitor.choose("Permission", "Read only")
        visitor.fill({"Read queues": "4"})
        visitor.shoot("dialog-form")
        visitor.press("Review")
        visitor.sees("Consumers will no longer get")
        visitor.shoot("dialog-confirm")

    expect(visitor.page.locator("dialog")).to_have_count(0)
    act(visitor, change, "topic returns these settings on broker-b", queues, [(3, 4), (3, 6)])
    visitor.press("Close")
    expect(visitor.row("broker-b", "Brokers")).to_contain_text("Read only")


def test_refused_action(visitor: Visitor, sites: Sites) -> None:
    visitor.excuse(400)
    visitor.open(the_shop(sites).site, "topics")
    through_form(visitor, "Create topic", {"Topic": "no spaces"})()
    visitor.press("Confirm")
    expect(visitor.dialog.get_by_role("alert")).to_contain_text("The request was refused")
    visitor.shoot("dialog-refused")
    visitor.press("Back")
    expect(visitor.control("Topic")).to_have_value("no spaces")


def test_create_and_change_group(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)

    def settings() -> list[tuple[int, bool]]:
        groups = json.loads(ask(shop.b.master().address, _LIST_GROUPS).body)
        if "couriers" not in groups["subscriptionGroupTable"]:
            return []
        configs = [it["config"] for it in shop.site.admin("getConsumerConfig -g couriers")]
        return [(it["retryMaxTimes"], it["consumeEnable"]) for it in configs]

    visitor.open(shop.site, "groups")
    begin = through_form(visitor, "Create group", {"Group": "couriers", "Most retries": "5"})
    act(visitor, begin, "Create the group couriers", settings, [(5, True)] * 2)
    visitor.follow("couriers")
    expect(visitor.card("Is it stuck?")).to_contain_text("has not consumed anything yet")

    def change() -> None:
        visitor.press("Change group")
        visitor.control("May consume").uncheck()
        visitor.press("Review")

    act(visitor, change, "Its consumers will get no messages", settings, [(5, False)] * 2)
    expect(visitor.card("Is it stuck?")).to_contain_text("Consuming is switched off")


def test_tenant_namespace_and_policy(visitor: Visitor, sites: Sites) -> None:
    site = the_shop(sites).site

    def admins() -> list[list[str]]:
        return [it["adminKeys"] for it in site.admin("tenantList") if it["tenant"] == "globex"]

    def owners() -> list[str]:
        return [it["tenant"] for it in site.admin("namespaceList") if it["namespace"] == "lab"]

    def ttl() -> list[str]:
        return sorted(site.admin("getPolicy --namespace lab")["ttl"].values())

    def change_tenant() -> None:
        visitor.press("Change tenant", visitor.row("globex", "Tenants"))
        visitor.fill({"Admins": "bo"})
        visitor.press("Review")

    def create_namespace() -> None:
        visitor.press("Create namespace")
        visitor.fill({"Namespace": "lab"})
        visitor.choose("Tenant", "globex")
        visitor.press("Review")

    visitor.open(site, "tenants")
    begin = through_form(visitor, "Create tenant", {"Tenant": "globex", "Admins": "ann, bo"})
    act(visitor, begin, "Create the tenant globex", admins, [["ann", "bo"]])
    visitor.press("Close")
    act(visitor, change_tenant, "Give the tenant globex", admins, [["bo"]])
    visitor.press("Close")
    act(visitor, create_namespace, "namespace lab for the tenant globex", owners, ["globex"])
    visitor.press("Close")

    visitor.follow("lab")
    through_form(visitor, "Change policy", {})()
    visitor.sees("Nothing has been changed")
    visitor.shoot("dialog-policy")
    visitor.press("Cancel")
    begin = through_form(visitor, "Change policy", {"ttl": "2h"})
    act(visitor, begin, "unlimited → 2h", ttl, ["2h", "namespace"])
    visitor.press("Close")
    expect(visitor.row("ttl").first).to_contain_text("2h")
    begin = through_form(visitor, "Change policy", {"ttl": ""})
    act(visitor, begin, "2h → Inherited", ttl, ["broker", "unlimited"])


def test_send(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)
    shop.create_topic("greetings")

    def stored() -> Any:
        return shop.site.admin("topicStatus -t greetings")["queues"][0]["maxOffset"]

    def timers() -> Any:
        return shop.site.admin("timers -t greetings")["total"]

    visitor.open(shop.site, "topic", topic="greetings")
    later = {"Body": "later", "Delay in seconds": "3600"}
    act(visitor, through_form(visitor, "Send a test message", later), "in 1 h", timers, 1)
    visitor.press("Close")
    now = {"Body": "你好, world", "Tag": "hello", "Keys": "k1"}
    act(visitor, through_form(visitor, "Send a test message", now), "to greetings", stored, 1)
    message = shop.site.admin("consumeMessage -t greetings")
    assert [message[it] for it in ("body", "tags", "keys")] == list(now.values())
    visitor.shoot("dialog-done")
    visitor.follow(message["msgId"])
    expect(visitor.card("Body")).to_contain_text("你好, world")


def test_skip_and_reset(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)
    shop.create_topic("invoices")
    shop.absentee("printer", "invoices")
    for _ in range(5):
        send(shop.producer, "invoices", b"invoice")

    def lag() -> Any:
        return shop.site.admin("consumerProgress -g printer")["lag"]

    def to_the_end() -> None:
        visitor.press("Reset offsets")
        visitor.control("Move to the end instead").check()
        visitor.press("Review")

    visitor.open(shop.site, "group", group="printer")
    begin = through_form(visitor, "Skip messages", {"How many": "2"})
    words = "the 2 oldest unfinished messages that the group printer has in invoices on broker-a"
    act(visitor, begin, words, lag, 3)
    visitor.sees("2 messages were skipped")
    visitor.press("Close")
    act(visitor, to_the_end, "printer to the end of every queue of invoices", lag, 0)
    visitor.press("Close")
    begin = through_form(visitor, "Reset offsets", {"Consume again from": "2020-02-03T04:05:06"})
    act(visitor, begin, "at or after 2020-02-03 04:05:06", lag, 5)
    expect(visitor.stat("Lag")).to_have_text("5")


def test_skip_the_blocking_message(visitor: Visitor, sites: Sites) -> None:
    site = the_shop(sites).site

    def offsets() -> list[int]:
        queues = site.admin("consumerProgress -g sorter -t parcels")["queues"]
        return [it["consumerOffset"] for it in queues]

    visitor.open(site, "group", group="sorter")
    begin = partial(visitor.press, "Skip this message", visitor.card("Is it stuck?"))
    act(visitor, begin, "offset 0 in queue 1 of parcels on broker-a", offsets, [0, 1])
    visitor.sees("1 message was skipped")


def test_replay(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)
    shop.create_topic("coupons")
    consumer = shop.absentee("redeemer", "coupons")
    for key in ("spring", "summer", "autumn"):
        consumer.fail(send(shop.producer, "coupons", b"coupon", KEYS=key), -1)

    def dead() -> list[str]:
        return [it["keys"] for it in shop.site.admin("deadLetters -g redeemer")["first"]]

    visitor.open(shop.site, "dead-letters", group="redeemer")
    expect(visitor.rows).to_have_count(3)
    visitor.shoot("dead-letters")
    one = partial(visitor.press, "Replay", visitor.row("summer"))
    act(visitor, one, "back to the group redeemer", dead, ["spring", "autumn"])
    visitor.press("Close")
    act(visitor, partial(visitor.press, "Replay all 2"), "At present there are 2", dead, [])
    visitor.press("Close")
    visitor.sees("This group has no dead letters")


def test_switch_master(visitor: Visitor, sites: Sites) -> None:
    cluster = sites.cluster("pair")
    cluster.start_controllers(1)
    slave = start_replicas(cluster, "broker-a", 2).replicas[1]
    site = sites.console(cluster)

    def master() -> Any:
        return site.admin("topicRoute -t broker-a")["brokerDatas"][0]["brokerAddrs"].get("0")

    visitor.excuse(502)  # A refresh may come while there is no master.
    visitor.open(site, "cluster")
    begin = partial(visitor.press, "Make master", visitor.row(slave.address))
    act(visitor, begin, f"at {slave.address}, the master of broker-a", master, slave.address)
    visitor.press("Close")
    expect(visitor.row(slave.address)).to_contain_text("Master")
    visitor.page.goto("about:blank")
    site.stop()
    cluster.kill()
