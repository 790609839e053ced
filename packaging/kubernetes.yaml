# The team service beside an application whose database is /shop.db on the volume claim "shop-data".
# docs/containers.md says what to change, and how to make the Secret "shop-sql-mcp-keys".
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-sql-mcp
data:
  team.toml: |
    version = 1

    [listen]
    http = "0.0.0.0:8731"
    url = "https://data.example.com/mcp"
    metrics = "0.0.0.0:9731"

    [audit]
    path = "-"
    key_file = "/run/keys/audit.key"

    # The copies and the workers both count towards the container's memory limit.
    [limits]
    callers = 64
    copies_mib = 512

    [roles]
    analyst.policy = "analyst.toml"

    # Put the hash from `shop-sql-mcp team token` here. No known token has this one.
    [[callers]]
    name = "first-caller"
    token_sha256 = "0000000000000000000000000000000000000000000000000000000000000000"
    role = "analyst"
  analyst.toml: |
    version = 2
    database.path = "/data/shop.db"
    access.tables = "listed"
    tables.orders.columns = ["id", "order_date", "status", "total_amount"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-sql-mcp
spec:
  replicas: 1
  selector:
    matchLabels: {app: shop-sql-mcp}
  template:
    metadata:
      labels: {app: shop-sql-mcp}
    spec:
      # SQLite's locks and shared memory work only within one kernel, so this runs on the application's node.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: shop}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        # A group that may read the application's files. fsGroup is not used, since it can change their owner.
        supplementalGroups: [1000]
        seccompProfile: {type: RuntimeDefault}
      # The service refuses a key that another user can read, and a Secret's files belong to root. So they are copied.
      initContainers:
        - name: copy-keys
          image: docker.io/library/busybox:1.37
          command: [sh, -c, "umask 077 && cp -fL /run/secret/*.key /run/keys/ && chmod 400 /run/keys/*.key"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            limits: {cpu: 100m, memory: 32Mi}
          volumeMounts:
            - {name: secret, mountPath: /run/secret, readOnly: true}
            - {name: keys, mountPath: /run/keys}
      containers:
        - name: shop-sql-mcp
          image: localhost/shop-sql-mcp:0.4.0
          args: [team, serve, /etc/shop-sql-mcp/team.toml]
          ports:
            - {name: http, containerPort: 8731}
            - {name: metrics, containerPort: 9731}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/shop-sql-mcp, readOnly: true}
            - {name: keys, mountPath: /run/keys, readOnly: true}
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: config
          configMap: {name: shop-sql-mcp}
        - name: secret
          secret: {secretName: shop-sql-mcp-keys}
        - name: keys
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: data
          persistentVolumeClaim: {claimName: shop-data}
---
apiVersion: v1
kind: Service
metadata:
  name: shop-sql-mcp
spec:
  selector: {app: shop-sql-mcp}
  ports:
    - {name: http, port: 8731, targetPort: http}
