# Run one profile: `docker compose --profile owner up -d`, or `--profile public`.
# Settings come from .env; see docs/deployment.md.
name: boros-mcp

x-server: &server
  build: .
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # An order in flight gets 60 s to finish.
  stop_grace_period: 90s
  networks:
    default:
      aliases: [boros]

x-environment: &environment
  BOROS_PUBLIC_URL: https://${BOROS_DOMAIN:?Set BOROS_DOMAIN in .env}
  BOROS_TRUSTED_PROXIES: 172.29.87.0/24
  BOROS_HTTP_TOKEN: ${BOROS_HTTP_TOKEN:-}
  ARBITRUM_RPC: ${ARBITRUM_RPC:-}

services:
  owner:
    <<: *server
    profiles: [owner]
    environment:
      <<: *environment
      BOROS_OWNER: ${BOROS_OWNER:-}
      BOROS_KEY_PASSWORD: ${BOROS_KEY_PASSWORD:-}
      BOROS_NOTIFY: ${BOROS_NOTIFY:-}
    volumes: ["state:/data"]

  public:
    <<: *server
    profiles: [public]
    command: [serve, --http, --public]
    environment:
      <<: *environment
      BOROS_REDIS_URL: redis://valkey:6379
    deploy:
      replicas: 2
    depends_on: [valkey]

  valkey:
    image: valkey/valkey:8-alpine
    profiles: [public]
    restart: unless-stopped
    command: [valkey-server, --save, "", --maxmemory, 64mb, --maxmemory-policy, volatile-ttl]

  proxy:
    image: caddy:2-alpine
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    volumes: ["certificates:/data"]
    configs:
      - source: caddyfile
        target: /etc/caddy/Caddyfile

configs:
  caddyfile:
    content: |
      ${BOROS_DOMAIN} {
        reverse_proxy {
          dynamic a boros 8750 {
            refresh 5s
          }
          lb_policy round_robin
          lb_try_duration 5s
        }
      }

networks:
  default:
    ipam:
      config:
        - subnet: 172.29.87.0/24

volumes:
  state:
  certificates:
