"""refund.py DATABASE refund|notify ORDER [ADDRESS]. Prints how many rows it wrote."""

import sqlite3
import sys

database, step, order, *address = sys.argv[1:]
with sqlite3.connect(database) as shop:
    if step == "refund":
        shop.execute("update books set locked = 0")
        shop.execute("insert into scratch select id, status from orders where id = ?", [order])
        shop.execute("update orders set status = 'refunded' where id = ?", [order])
    else:
        shop.execute(
            "insert or ignore into outbox select id, coalesce(?, address) from orders where id = ?",
            [address[0] if address else None, order],
        )
print(shop.total_changes)
