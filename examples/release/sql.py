"""sql.py STATEMENT... Runs them on shop.db, and prints the last one's first value as JSON."""

import json
import sqlite3
import sys

with sqlite3.connect("shop.db") as shop:
    for statement in sys.argv[1:]:
        row = shop.execute(statement).fetchone()
print(json.dumps(row and row[0]))
