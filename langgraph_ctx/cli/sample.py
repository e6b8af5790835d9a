"""The conversation that `replay` plays when it is given no file. All of it is invented."""

import json
from typing import Any

SYSTEM = """\
You are the on-call assistant of Larkspur Books, an online shop. Help the engineer find the cause \
of an incident and mend it. Look at the evidence before you conclude, and quote ids exactly. \
Change nothing in production unless the engineer has asked for that change."""

_TOOLS = {
    "query_metrics": ("Read a metric of a service, a point a minute.", "service metric since"),
    "search_logs": ("Find the log lines of a service that hold a text.", "service text since"),
    "list_deploys": ("List today's deploys, newest first.", "environment"),
    "show_change": ("Show the diff that a deploy shipped.", "deploy_id"),
    "run_sql": ("Run a read-only query on the orders database.", "query"),
    "roll_back": ("Undo a deploy.", "deploy_id"),
    "create_ticket": ("File a ticket.", "team title body"),
}

_DIFF = """\
dep_7f3a91 checkout: show loyalty points on the confirmation page (#2184)

--- a/checkout/orders.py
+++ b/checkout/orders.py
@@ -88,9 +88,15 @@ def place_order(cart, customer):
     with db.transaction() as tx:
         order = tx.insert_order(cart, customer)
         tx.reserve_stock(order.lines)
-    payment = payments.charge(customer, order.total, key=cart.id)
+        earned = tx.scalar(
+            "SELECT sum(points) FROM loyalty_events WHERE lower(email) = %s",
+            customer.email.lower(),
+        )
+        payment = payments.charge(customer, order.total, key=order.id)
+        tx.record_points(customer, order, balance=earned)
     return Confirmation(order, payment)"""

_PLAN = """\
Aggregate  (cost=412877.31..412877.32 rows=1 width=8) (actual time=2871.402..2871.403 rows=1)
  ->  Seq Scan on loyalty_events  (cost=0.00..412650.10 rows=90884) (actual rows=37)
        Filter: (lower(email) = 'reader@example.com'::text)
        Rows Removed by Filter: 18176803
Execution Time: 2871.466 ms"""


def conversation() -> dict[str, Any]:
    """An engineer and an agent work through an outage, in OpenAI's format."""
    messages: list[dict[str, Any]] = [{"role": "system", "content": SYSTEM}]

    def user(text: str) -> None:
        messages.append({"role": "user", "content": text})

    def agent(text: str) -> None:
        messages.append({"role": "assistant", "content": text})

    def call(tool: str, result: object, **arguments: str) -> None:
        name = f"call_{len(messages):03}"
        function = {"name": tool, "arguments": json.dumps(arguments)}
        calls = [{"id": name, "type": "function", "function": function}]
        messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        text = result if isinstance(result, str) else json.dumps(result)
        messages.append({"role": "tool", "tool_call_id": name, "content": text})

    latency = {"service": "checkout", "metric": "p95_ms"}
    user(
        "I was just paged for INC-4127: checkout is timing out. Can you see when it began? And "
        "never restart the primary database, whatever we find. The month-end export is running."
    )
    call("query_metrics", _series(0, 36, 240, 9100, 12), **latency, since="14:00")
    agent(
        "The 95th percentile held near 250 ms until 14:11, and has been above 9 seconds since "
        "14:12. That is a step, not a ramp, so it looks more like a change than like traffic."
    )
    user("What do the logs say?")
    call("search_logs", _timeouts(40), service="checkout", text="ERROR", since="14:10")
    call("query_metrics", _series(0, 36, 11, 96, 12), service="db", metric="conns", since="14:00")
    agent(
        "Every error is a PoolTimeout, on all three pods. Database connections went from about a "
        "dozen to nearly the limit of 100 in the same minute, so something holds them too long."
    )
    user("Did anything ship around then?")
    call("list_deploys", _deploys(), environment="production")
    call("show_change", _DIFF, deploy_id="dep_7f3a91")
    agent(
        "Yes: dep_7f3a91 reached checkout at 14:11. It adds a query on loyalty_events inside the "
        "order's transaction, and moves the card charge in there too. Each order now holds a "
        "connection for as long as both take."
    )
    user("That query looks harmless. Is it really slow?")
    points = "SELECT sum(points) FROM loyalty_events WHERE lower(email) = 'reader@example.com'"
    call("run_sql", _PLAN, query=f"EXPLAIN ANALYZE {points}")
    call("run_sql", _sessions(40), query="SELECT * FROM active_sessions ORDER BY seconds DESC")
    agent(
        "It is. No index covers lower(email), so it scans 18 million rows and takes 2.9 seconds "
        "on its own. The longest sessions are all running it. I recommend a rollback: building an "
        "index now would compete with the export."
    )
    user("Agreed. Roll it back.")
    call("roll_back", {"status": "done", "at": "14:41", "pods": 3}, deploy_id="dep_7f3a91")
    call("query_metrics", _series(30, 26, 9100, 240, 42), **latency, since="14:30")
    agent("Rolled back at 14:41. Latency has been back near 250 ms since 14:42.")
    user("Good. Support says that a few customers were charged twice. Is that us?")
    call("search_logs", _charges(220), service="payments", text="charge", since="14:10")
    call("run_sql", _doubles(9), query="SELECT * FROM repeated_charges WHERE at > '14:10'")
    agent(
        "Yes. The same deploy changed the idempotency key from the cart's id to the order's, so a "
        "retry after a timeout counted as a new payment. Nine carts were charged twice."
    )
    user("I can't approve refunds. Hand those to billing, with the incident number.")
    refunds = ", ".join(row["second_charge"] for row in _doubles(9))
    title, body = "INC-4127: refund nine double charges", f"Please refund {refunds}."
    call("create_ticket", {"ticket": "BILL-882"}, team="billing", title=title, body=body)
    agent("Filed as BILL-882, with the second charge of each of the nine carts.")
    user("Did the customers who timed out get their confirmation emails?")
    call("search_logs", _emails(54), service="mailer", text="confirmation", since="14:10")
    agent(
        "Yes, but late. They queued behind the stuck orders, and all went out after the rollback. "
        "The longest wait was half an hour."
    )
    user("Is the export still all right?")
    call("search_logs", _export(19), service="exporter", text="batch", since="14:00")
    call("query_metrics", _series(12, 46, 96, 11, 42), service="db", metric="conns", since="14:12")
    agent(
        "Yes. Its batches slowed between 14:12 and 14:41, but none failed, and it is at 90%. The "
        "database is back to about a dozen connections."
    )
    user("Then write me a short note for the incident channel.")
    agent(
        "INC-4127 is resolved. From 14:12 to 14:42, checkout timed out because dep_7f3a91 ran an "
        "unindexed query inside the order's transaction and used up the connection pool. We rolled "
        "it back, and did not restart the database. Nine customers were charged twice; BILL-882 "
        "tracks their refunds. Before it ships again, the change needs an index, the charge "
        "outside the transaction, and the cart's id as its idempotency key."
    )
    return {"messages": messages, "tools": [_schema(name, *rest) for name, rest in _TOOLS.items()]}


def _schema(name: str, purpose: str, parameters: str) -> dict[str, Any]:
    properties = {each: {"type": "string"} for each in parameters.split()}
    shape = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": name, "description": purpose, "parameters": shape}
    return {"type": "function", "function": function}


def _id(prefix: str, n: int) -> str:
    return f"{prefix}_{(n + len(prefix) * 977) * 2654435761 % 0xFFFFFF:06x}"


def _time(seconds: int) -> str:
    return f"14:{seconds // 60:02}:{seconds % 60:02}"


def _series(start: int, size: int, before: int, after: int, turn: int) -> list[dict[str, Any]]:
    levels = {at: before if at < turn else after for at in range(start, start + size)}
    return [
        {"at": f"14:{at:02}", "value": level + level * (at * 37 % 11) // 250}
        for at, level in levels.items()
    ]


def _timeouts(size: int) -> str:
    return "\n".join(
        f"{_time(725 + n * 34)} ERROR checkout-{n % 3} {_id('req', n)} POST /orders 504 "
        f"PoolTimeout: no connection after 8.0 s ({31 + n * 13 % 40} waiting)"
        for n in range(size)
    )


def _deploys() -> list[dict[str, str]]:
    shipped = [
        ("14:11", "checkout", "Show loyalty points on the confirmation page"),
        ("13:20", "search", "Rank exact title matches first"),
        ("11:47", "storefront", "Load cover images lazily"),
        ("10:32", "payments", "Log the issuer's decline code"),
        ("09:15", "exporter", "Add the tax region to the month-end export"),
    ]
    return [
        {"id": _id("dep", n) if n else "dep_7f3a91", "at": at, "service": service, "title": title}
        for n, (at, service, title) in enumerate(shipped)
    ]


def _sessions(size: int) -> list[dict[str, Any]]:
    query = "SELECT sum(points) FROM loyalty_events WHERE lower(email) = $1"
    return [
        {"pid": 48210 + n * 17, "seconds": round(14.8 - n * 0.3, 1), "query": query}
        for n in range(size)
    ]


def _charges(size: int) -> str:
    lines = []
    for n in range(size):
        cart = n - 1 if n % 25 == 1 else n
        lines.append(
            f"{_time(730 + n * 7)} INFO charge {_id('ch', n)} {_id('cart', cart)} "
            f"{_amount(cart)} EUR captured"
        )
    return "\n".join(lines)


def _doubles(size: int) -> list[dict[str, str]]:
    return [
        {"cart": _id("cart", n), "second_charge": _id("ch", n + 1), "eur": _amount(n)}
        for n in range(0, size * 25, 25)
    ]


def _amount(cart: int) -> str:
    return f"{9 + cart * 31 % 83}.{cart * 7 % 10}0"


def _emails(size: int) -> str:
    return "\n".join(
        f"{_time(2525 + n)} INFO confirmation of {_id('order', n)} sent, queued at "
        f"{_time(730 + n * 32)}, relay answered 250"
        for n in range(size)
    )


def _export(size: int) -> str:
    return "\n".join(
        f"{_time(n * 190)} INFO batch {163 + n} of 200 written: 50000 rows in "
        f"{(171 if 720 < n * 190 < 2460 else 58) + n * 5 % 9} s"
        for n in range(size)
    )
