"""Every page, with the data of a cluster at work."""

import re
from datetime import datetime, timedelta, timezone

from playwright.sync_api import expect

from console.browser import NARROW, WIDE, Visitor
from console.clients import TRANSACTIONAL, Consumer, send
from console.shop import the_shop
from console.sites import Sites, connect

_POSITIVE = re.compile(r"^[1-9]")
_BROWSER_ZONE = timezone(timedelta(hours=8))


def test_topics(visitor: Visitor, sites: Sites) -> None:
    visitor.open(the_shop(sites).site, "topics")
    expect(visitor.row("orders")).to_contain_text("broker-a, broker-b")
    expect(visitor.row("%DLQ%loyalty")).to_have_count(0)
    visitor.control("Include built-in, retry and dead-letter topics").check()
    expect(visitor.row("%DLQ%loyalty")).to_contain_text("Dead letters")
    visitor.follow("web%carts")
    expect(visitor.main.get_by_role("heading", level=1)).to_have_text("web%carts")
    expect(visitor.stat("Queues")).to_have_text("4")
    visitor.page.go_back()
    expect(visitor.control("Include built-in, retry and dead-letter topics")).to_be_checked()
    visitor.follow("orders")
    expect(visitor.stat("Messages")).to_have_text(_POSITIVE)
    expect(visitor.row("analytics", "Groups")).to_be_visible()


def test_groups(visitor: Visitor, sites: Sites) -> None:
    site = the_shop(sites).site
    visitor.open(site, "groups")
    expect(visitor.row("analytics")).to_contain_text("Offline")
    expect(visitor.row("mailer")).to_contain_text("2 online")
    for group, words in {
        "analytics": "No consumer is connected",
        "mailer": "refund ← 10.0.4.13@mailer",
        "refunds": "Queue 0 of payments on broker-a stands still at offset 0",
        "inventory": "Nothing holds this group back",
    }.items():
        visitor.open(site, "group", group=group)
        expect(visitor.card("Is it stuck?")).to_contain_text(words)
    for card, count in {"Members": 1, "Queue locks": 4, "Queues": 4}.items():
        expect(visitor.row("10.0.3.24@inventory", card)).to_have_count(count)


def test_other_reasons(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)
    shop.create_topic("labels")
    shop.absentee("labeller", "labels")
    send(shop.producer, "labels", b"label")
    consumer = shop.member(Consumer(connect(shop.a), "labeller", "10.0.5.1@1", "web%carts"))
    visitor.open(shop.site, "group", group="labeller")
    verdict = visitor.card("Is it stuck?")
    expect(verdict).to_contain_text("1 message waits in labels. Subscribe to it again")

    consumer.topic = "labels"
    consumer.join()
    shop.site.admin("setPolicy -t labels dispatchRate=5/s")
    expect(verdict).to_contain_text("The dispatchRate of labels is 5/s")
    visitor.shoot("group-reasons")
    shop.site.admin("updateTopicPerm -c east -t labels -p 2")
    expect(verdict).to_contain_text("labels on broker-a does not allow reading")


def test_stuck_group(visitor: Visitor, sites: Sites) -> None:
    visitor.open(the_shop(sites).site, "group", group="shipping")
    verdict = visitor.card("Is it stuck?")
    expect(verdict).to_contain_text("Queue 1 of orders on broker-a does not get past offset 2")
    expect(verdict).to_contain_text("10.0.3.31@shipping has it, or has failed it")
    expect(visitor.row("10.0.3.31@shipping", "Ack holes").first).to_be_visible()
    offsets = visitor.row("broker-a / 1", "Queues").get_by_role("cell")
    expect(offsets.nth(3)).to_have_text("2")
    expect(offsets.nth(5)).to_have_text(_POSITIVE)
    expect(visitor.card("Time to ack")).to_contain_text("p99")
    expect(visitor.card("Lag over time").get_by_role("img")).to_be_visible()
    visitor.press("Skip this message", verdict)
    visitor.sees("the message at offset 2 in queue 1 of orders on broker-a")
    visitor.page.keyboard.press("Escape")
    visitor.follow("Open the message", verdict)
    expect(visitor.row("shipping", "Groups")).to_contain_text("In flight")


def test_message_search(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)
    visitor.open(shop.site, "messages")
    visitor.control("Topic").press_sequentially("ord")
    expect(visitor.page.locator("#topics option[value=orders]")).to_be_attached()
    visitor.fill({"Topic": "orders", "Key": "order-2001"})
    visitor.press("Search")
    expect(visitor.rows).to_have_count(1)
    expect(visitor.rows).to_contain_text("order-2001")

    now = datetime.now(_BROWSER_ZONE)
    early, late = (f"{now + timedelta(hours=it):%Y-%m-%dT%H:%M}" for it in (-1, 1))
    visitor.fill({"Topic": "payments", "Key": "", "To": early})
    visitor.press("Search")
    visitor.sees("No message matches")
    visitor.fill({"From": early, "To": late})
    visitor.press("Search")
    expect(visitor.row(shop.payment.id)).to_contain_text("order-1042")
    visitor.page.go_back()
    visitor.sees("No message matches")
    expect(visitor.control("From")).to_have_value("")

    for known_as in (shop.payment.id, shop.payment.offset_id):
        visitor.fill({"Message id": known_as})
        visitor.press("Search")
        expect(visitor.card("Body")).to_contain_text('"amount": "86.50"')
        visitor.page.go_back()


def test_message_story(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)
    visitor.open(shop.site, "message", topic="payments", id=shop.payment.id)
    steps = ["Sent", "Stored", "Replicated", "Queued", "Copied to other clusters"]
    expect(visitor.card("Story").locator("strong")).to_have_text(steps)
    for group, state in {
        "audit": "Waiting",
        "refunds": "Filtered out",
        "fraud-check": "In flight",
        "ledger": "Consumed",
        "receipts": "Retried",
        "loyalty": "Dead",
    }.items():
        expect(visitor.row(group, "Groups").locator(".badge")).to_have_text(state)

    half = send(
        shop.producer, "web%carts", b"half", 0, TRANSACTIONAL, TRAN_MSG="true", PGROUP="shop"
    )
    visitor.open(shop.site, "message", topic="web%carts", id=half.offset_id)
    expect(visitor.card("Story")).to_contain_text("Undecided")


def test_timers_and_dead_letters(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)
    visitor.open(shop.site, "timers")
    visitor.fill({"Topic": "payments"})
    visitor.press("Search")
    expect(visitor.row("invoice-7")).to_contain_text(re.compile(r"in \d+\s(min|h)"))
    visitor.follow(shop.reminder.id)
    expect(visitor.card("Story")).to_contain_text("Not due yet")
    visitor.shoot("message-timer")

    visitor.follow("Dead letters")
    visitor.fill({"Group": "loyalty"})
    visitor.press("Search")
    visitor.follow(shop.payment.id)
    expect(visitor.row("loyalty", "Groups")).to_contain_text("Dead")


def test_tenants_and_links(visitor: Visitor, sites: Sites) -> None:
    visitor.open(the_shop(sites).site, "tenants")
    expect(visitor.row("acme", "Tenants")).to_contain_text("acme-ops")
    expect(visitor.row("web", "Namespaces")).to_contain_text("retentionTime=30d")
    visitor.follow("web%carts")
    for key, source in {
        "ttl": "Topic",
        "publishRate": "Namespace",
        "backlogQuota": "Broker",
    }.items():
        expect(visitor.row(key).locator(".badge")).to_have_text(source)

    visitor.follow("Replication")
    expect(visitor.row("payments")).to_contain_text(re.compile("west.*Outbound.*Connected"))
    visitor.follow("payments")
    expect(visitor.card("Queues of the link with west")).to_contain_text("broker-a / 0")


def test_cluster(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)
    visitor.open(shop.site, "cluster")
    expect(visitor.stat("Replicas up")).to_have_text("4 / 4")
    expect(visitor.stat("Sends/s")).to_have_text(_POSITIVE)
    for replica, role in zip(shop.a.replicas, ("Master", "Slave"), strict=True):
        expect(visitor.row(replica.address)).to_contain_text(re.compile(rf"{role}In sync.*\d%"))

    rates = visitor.card("Messages per second")
    expect(rates.locator(".line").first).to_have_attribute("d", re.compile("L"))
    rates.get_by_role("img").hover(position={"x": 1, "y": 20})
    expect(rates.locator(".cursor")).to_be_attached()
    first = rates.locator("time").inner_text()
    rates.get_by_role("img").press("ArrowRight")
    expect(rates.locator("time")).not_to_have_text(first)

    doctor = visitor.card("Doctor’s findings")  # noqa: RUF001
    expect(doctor).to_contain_text("members subscribe differently")
    doctor.get_by_text("What to do").first.click()
    expect(doctor.locator("details[open]")).to_have_count(1)
    visitor.shoot("cluster-doctor")


def test_refresh_disturbs_nothing(visitor: Visitor, sites: Sites) -> None:
    def await_refresh() -> None:
        expect(visitor.stat("Lag")).not_to_have_text(visitor.stat("Lag").inner_text())

    page = visitor.page
    visitor.open(the_shop(sites).site, "group", group="analytics")
    link = visitor.card("Queues").get_by_role("link", name="orders").first
    link.focus()
    link.select_text()
    page.evaluate("scrollTo(0, 120)")
    await_refresh()
    expect(link).to_be_focused()
    assert page.evaluate("[String(getSelection()), scrollY]") == ["orders", 120]

    visitor.press("Skip messages")
    visitor.fill({"How many": "7"})
    await_refresh()
    expect(visitor.control("How many")).to_have_value("7")
    expect(visitor.control("How many")).to_be_focused()


def test_hidden_page_pauses(visitor: Visitor, sites: Sites) -> None:
    page = visitor.page
    page.clock.install()
    visitor.open(the_shop(sites).site, "topic", topic="orders")
    expect(visitor.stat("Queues")).to_have_text("4")
    # Chromium without a window never hides a page.
    hide = """hidden => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(hide, True)
    asked = len(visitor.requests)
    page.clock.run_for(30_000)
    assert len(visitor.requests) == asked
    with page.expect_request("**/api/topic?*"):
        page.evaluate(hide, False)


def test_languages_and_themes(visitor: Visitor, sites: Sites) -> None:
    def background() -> str:
        return str(
            visitor.page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        )

    visitor.start_anew("zh-CN")
    visitor.open(the_shop(sites).site, "group", group="analytics")
    visitor.sees("消费组", "消息堆积", "没有在线的消费者")
    light = background()
    visitor.page.emulate_media(color_scheme="dark")
    assert background() != light
    visitor.choose("外观", "浅色")
    visitor.choose("语言", "English")
    visitor.page.reload()
    visitor.sees("No consumer is connected")
    expect(visitor.page.locator("html")).to_have_attribute("lang", "en")
    assert background() == light

    en, zh = visitor.page.evaluate(
        "async () => [(await import('./i18n/en.js')).en, (await import('./i18n/zh.js')).zh]"
    )
    blanks = [
        {key: set(re.findall(r"\{\w+}", it)) for key, it in texts.items()} for texts in (en, zh)
    ]
    assert blanks[0] == blanks[1], [key for key in en if blanks[0][key] != blanks[1].get(key)]


def test_every_page_in_every_look(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)
    views: dict[str, dict[str, str]] = {
        "topics": {},
        "topic": {"topic": "orders"},
        "groups": {},
        "group": {"group": "shipping"},
        "messages": {"topic": "orders"},
        "message": {"topic": "payments", "id": shop.payment.id},
        "dead-letters": {"group": "loyalty"},
        "timers": {"topic": "payments"},
        "tenants": {},
        "policy": {"topic": "web%carts"},
        "links": {"topic": "payments"},
        "cluster": {},
    }
    for view, query in views.items():
        visitor.open(shop.site, view, **query)
        expect(visitor.rows.first).to_be_visible()
        expect(visitor.main.locator(".loading")).to_have_count(0)
        for language, theme, width in (
            ("zh-CN", "dark", WIDE),
            ("en", "dark", NARROW),
            ("en", "light", WIDE),
        ):
            visitor.page.locator("[name=language]").select_option(language)
            visitor.page.locator("[name=theme]").select_option(theme)
            visitor.resize(width)
            expect(visitor.main).not_to_contain_text(re.compile(r"undefined|NaN|\[object|\{\w+}"))
            expect(visitor.main.get_by_role("alert")).to_have_count(0)
            visitor.shoot(f"{view}-{language}-{theme}-{width}")
