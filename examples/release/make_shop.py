"""Creates shop.db. Order 7 has no address on file."""

import sqlite3

sqlite3.connect("shop.db").executescript("""
    create table orders (id integer primary key, status text, address text);
    create table outbox (order_id integer unique, address text not null);
    create table scratch (order_id integer, status text);
    create table books (locked integer);
    insert into orders values (7, 'paid', null), (8, 'paid', 'eight@example.com');
    insert into books values (1);
""")
