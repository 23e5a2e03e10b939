# Start with:   docker compose up -d
# Run a study:  docker compose run --rm study budget=5000
name: fedmarket-platform-318988

x-common: &common
  image: ${FEDMARKET_IMAGE:-fedmarket}
  user: ${FEDMARKET_USER:-1000}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [control]
  volumes: ["./config:/kit/config:ro"]

services:
  superlink:
    <<: *common
    command: platform /kit --part link --link superlink:9093
    healthcheck:
      test: [CMD, python, -c, "import socket as s; s.create_connection(('superlink', 9093))"]
      interval: 10s
      start_period: 120s

  gateway:
    <<: *common
    command: platform /kit --part gateway --link superlink:9093 --bind 0.0.0.0
    networks: [control, default]
    sysctls: {net.ipv4.ip_forward: 0}
    volumes: ["./config:/kit/config:ro", "./state:/kit/state"]
    ports: ["${FEDMARKET_BIND:-0.0.0.0}:45453:45453"]
    healthcheck:
      test: [CMD, python, -c, "import socket as s; s.create_connection(('127.0.0.1', 45453))"]
      interval: 10s
      start_period: 120s

  # Runs the studies that buyers ask for.
  queue:
    <<: *common
    command: platform /kit --part queue --link superlink:9093
    volumes: ["./config:/kit/config:ro", "./state:/kit/state"]

  # Any command for this kit, such as:  docker compose run --rm fedmarket studies /kit
  fedmarket:
    <<: *common
    profiles: [command]
    restart: "no"
    working_dir: /kit/state
    volumes: ["./config:/kit/config:ro", "./state:/kit/state"]

  study:
    <<: *common
    profiles: [study]
    restart: "no"
    entrypoint: fedmarket ${COMMAND:-run} runtime=remote runtime.kit=/kit runtime.link=superlink:9093
    working_dir: /results
    environment: {PYTHONPATH: /models}
    volumes:
      - ./config:/kit/config:ro
      - ./state:/kit/state
      - ./results:/results
      - ${MODELS:-models}:/models:ro

networks:
  control: {internal: true}

volumes:
  models:
