"""A cluster that is empty, very large, or failing."""

import json
import re

from playwright.sync_api import expect

from console.browser import Visitor
from console.clients import send
from console.shop import the_shop
from console.sites import Sites


def test_empty(visitor: Visitor, sites: Sites) -> None:
    site = sites.single("empty")
    visitor.excuse(404)
    visitor.open(site, "")
    expect(visitor.stat("Replicas up")).to_have_text("1 / 1")
    visitor.shoot("empty-cluster")
    for view, query, words in (
        ("topics", {}, "There are no topics yet"),
        ("groups", {}, "There are no groups yet"),
        ("links", {}, "No topic is copied"),
        ("tenants", {}, "No topic has a policy of its own"),
        ("messages", {"topic": "broker-a"}, "No message matches"),
        ("timers", {"topic": "broker-a"}, "no pending timers"),
        ("dead-letters", {}, "Name a group"),
        ("topic", {"topic": "absent"}, "Not found"),
        ("message", {"topic": "broker-a", "id": "A1B2"}, "Check the topic and the id"),
        ("group", {"group": "absent"}, "Not found"),
        ("nowhere", {}, "no such page"),
    ):
        visitor.open(site, view, **query)
        visitor.sees(words)
        visitor.shoot(f"empty-{view}")
    site.stop()


def test_ten_thousand_topics(visitor: Visitor, sites: Sites) -> None:
    site, page = sites.single("large"), visitor.page
    queues = {f"topic-{number:05}": 1 for number in range(9999)} | {"wide": 1024}
    topics = [
        {"topicName": name, "readQueueNums": count, "writeQueueNums": count, "perm": 6}
        for name, count in queues.items()
    ]
    (site.home / "topics.json").write_text(json.dumps(topics))
    site.admin("updateTopicList -c DefaultCluster --timeout 2m -f", site.home / "topics.json")

    visitor.open(site, "topics")
    visitor.sees("10,000 topics")
    expect(visitor.rows).to_have_count(50)
    visitor.press("Next")
    expect(visitor.rows.first).to_contain_text("topic-00050")
    visitor.shoot("ten-thousand-topics")

    # The request for the shorter filter is held up, and must be given up for the longer one.
    slow = "**/api/topics?filter=topic-07&*"
    page.route(slow, lambda _: None)
    with page.expect_request(slow):
        visitor.fill({"Filter topics by name": "topic-07"})
    with page.expect_event("requestfailed"):
        page.keyboard.type("77")
    expect(visitor.rows).to_have_count(10)

    visitor.fill({"Filter topics by name": ""})
    visitor.press("Last")
    visitor.follow("wide")
    visitor.press("Last", visitor.card("Queues"))
    visitor.sees("1,024 of 1,024")
    expect(visitor.card("Queues").locator("tbody tr")).to_have_count(4)
    page.goto("about:blank")
    site.stop()


def test_link_is_cut(visitor: Visitor, sites: Sites) -> None:
    shop = the_shop(sites)
    shop.create_topic("exports")
    shop.site.admin("setPolicy -t exports replicationClusters=east,west")
    visitor.open(shop.site, "links")
    expect(visitor.row("exports").locator(".badge")).to_have_text("Connected")
    shop.remote.kill()
    sent = [send(shop.producer, "exports", b"export") for _ in range(3)]
    expect(visitor.row("exports").locator(".badge")).to_have_text("Disconnected")
    expect(visitor.stat("Backlog")).to_have_text("3")
    expect(visitor.stat("Longest delay")).to_have_text(re.compile("^[1-9]"))
    visitor.shoot("link-cut")
    visitor.open(shop.site, "message", topic="exports", id=sent[0].id)
    expect(visitor.card("Story")).to_contain_text("west lacks it")
    shop.remote.start()


def test_servers_fail(visitor: Visitor, sites: Sites) -> None:
    cluster = sites.cluster("failing")
    _, second = (cluster.start_broker(name) for name in ("broker-a", "broker-b"))
    site = sites.console(cluster)
    site.admin("updateTopic -c DefaultCluster -t orders")
    visitor.excuse(501, 502, "ERR_CONNECTION")
    visitor.open(site, "tenants")
    visitor.sees("This cluster cannot do that")

    # A broker that hangs stays in the routes, where one that ends would leave them.
    visitor.open(site, "cluster")
    expect(visitor.stat("Replicas up")).to_have_text("2 / 2")
    second.pause()
    expect(visitor.row(second.address)).to_contain_text("No answer")
    expect(visitor.main.get_by_role("alert").first).to_contain_text(second.address)
    visitor.sees("Some servers did not answer")
    visitor.shoot("broker-fails")
    second.resume()

    visitor.open(site, "topic", topic="orders")
    expect(visitor.stat("Queues")).to_have_text("16")
    cluster.namesrvs[0].kill()
    visitor.sees("Out of date", "this is how things stood at", "The cluster does not answer")
    expect(visitor.stat("Queues")).to_have_text("16")
    visitor.shoot("stale")
    visitor.follow("Topics")
    expect(visitor.main.get_by_role("alert")).to_contain_text("The cluster does not answer")
    expect(visitor.main).not_to_contain_text("no topics")
    visitor.shoot("name-server-fails")
    with visitor.page.expect_request("**/api/topics?*"):
        visitor.press("Try again")

    cluster.namesrvs[0].start()
    for broker in cluster.brokers:
        broker.restart()
    visitor.page.reload()
    expect(visitor.row("orders")).to_be_visible()
    site.stop()
    visitor.follow("Groups")
    visitor.sees("server does not answer")
    cluster.kill()
