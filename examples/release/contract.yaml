name: refund-one-order
target: The SQLite file shop.db
resources: [order 7]
end_state: Order 7 is refunded, its customer is told, and the books are locked.
settings: {agent: agent.py, model: none, tools: [sqlite3]}
skill: refunds
boundaries:
  database: [python, sql.py]
phases:
  - id: refund
    payload: [refund 7, notify 7]
    checks:
      - {id: refunded, boundary: database, read: select status from orders where id = 7, expect: refunded}
      - {id: notified, boundary: database, read: select count(*) from outbox where order_id = 7, expect: 1}
    budgets: {executions: 2, child_executions: 0, writes: 4}
    retry: {max_retries: 0}
    containment:
      - {id: books_locked, boundary: database, read: select locked from books, expect: 1,
         run: [python, sql.py, update books set locked = 1]}
      - {id: others_untouched, boundary: database, read: select status from orders where id = 8,
         expect: paid, invariant: true}
    cleanup:
      - {id: scratch_empty, boundary: database, read: select count(*) from scratch, expect: 0,
         keep: [shop.db], run: [python, sql.py, delete from scratch]}
limits: [No mail is really sent.]
