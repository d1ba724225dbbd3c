development:
  adapter: sqlite3
  database: db/shop.sqlite3
  pool: 5
  timeout: 30000
