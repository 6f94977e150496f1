mirror:
  connector: app
  tables: [customers, orders, order_lines]
