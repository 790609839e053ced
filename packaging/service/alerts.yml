# Example alerts for Prometheus. Name this file in `rule_files`, and scrape `listen.metrics` as the job shop-sql.
groups:
  - name: shop-sql
    rules:
      - alert: ShopSqlDown
        expr: up{job="shop-sql"} == 0
        for: 2m
        annotations:
          summary: The service does not answer.
      - alert: ShopSqlLogUnwritable
        expr: shop_sql_log_ok == 0
        for: 1m
        annotations:
          summary: The audit log cannot be written, so no call returns data.
      - alert: ShopSqlRoleDown
        expr: shop_sql_role_up == 0
        for: 1m
        annotations:
          summary: The role {{ $labels.role }} cannot be served. The service's stderr says why.
      - alert: ShopSqlReloadFailed
        expr: shop_sql_reload_ok == 0
        annotations:
          summary: The last reload met a mistake. Run `shop-sql-mcp team check`.
      - alert: ShopSqlCallsFailing
        expr: >-
          sum by (instance, role) (rate(shop_sql_calls_total{outcome=~"DATABASE_UNAVAILABLE|WORKER_FAILED|QUERY_TIMEOUT"}[10m]))
          / sum by (instance, role) (rate(shop_sql_calls_total[10m])) > 0.2
        for: 10m
        annotations:
          summary: More than a fifth of the calls of the role {{ $labels.role }} fail or time out.
      - alert: ShopSqlManyRefusals
        expr: rate(shop_sql_refusals_total[10m]) > 1
        for: 10m
        annotations:
          summary: More than one request a second is refused. The audit log says why.
