# A whole marketplace on one machine: the platform, three sellers and a buyer.
#
#   docker compose up                          the demo; its results appear in ./results
#   STUDY="budget=400 strategy=auto" docker compose up
#
# A_DATA, B_DATA, C_DATA and BUYER_DATA name folders with your own data. See docs/deployment.md.

x-common: &common
  image: ${FEDMARKET_IMAGE:-fedmarket}
  pull_policy: never
  user: ${FEDMARKET_USER:-1000}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    provision: {condition: service_completed_successfully}

x-health: &health
  interval: 10s
  timeout: 10s
  start_period: 120s

x-worker: &worker
  <<: *common
  command: seller /kit --data /data --state /state --part worker --socket /socket/worker
  network_mode: none
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "import socket as s; s.socket(s.AF_UNIX).connect('/socket/worker')"]

x-node: &node
  <<: *common
  command: seller /kit --part node --socket /socket/worker --port 9094
  environment: {NO_PROXY: gateway}  # in case Docker gives its containers a proxy
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "import socket as s; s.create_connection(('127.0.0.1', 9094))"]

services:
  # Makes the keys and the demo's data, once.
  provision:
    <<: *common
    pull_policy: build
    build:
      context: .
      network: ${BUILD_NETWORK:-default}
      args:
        BASE_IMAGE: ${BASE_IMAGE:-python:3.11-slim}
        TORCH: ${TORCH:-cpu}
        EXTRAS: ${EXTRAS:-}
    restart: "no"
    depends_on: {}
    network_mode: none
    entrypoint: [sh, -ec]
    command:
      - |
        fedmarket provision --out /kits --address gateway:9092 --one-machine \
          --seller a --seller b --seller c --buyer buyer
        if [ ! -e /demo/buyer/buyer.npz ]; then
          fedmarket simulate out=/tmp/demo
          for name in a b c; do cp /tmp/demo/sellers/$$name.npz /demo/$$name; done
          cp /tmp/demo/buyer.npz /demo/buyer
        fi
    volumes:
      - kit-platform:/kits/platform
      - kit-a:/kits/a
      - kit-b:/kits/b
      - kit-c:/kits/c
      - kit-buyer:/kits/buyer
      - demo-a:/demo/a
      - demo-b:/demo/b
      - demo-c:/demo/c
      - demo-buyer:/demo/buyer

  # Docker creates a missing host folder for root alone. This one command opens it to the study.
  results:
    <<: *common
    user: "0"
    cap_add: [FOWNER]
    restart: "no"
    network_mode: none
    entrypoint: [chmod, "1777", /results]
    volumes: ["${RESULTS:-./results}:/results"]

  superlink:
    <<: *common
    command: platform /kit --part link --link superlink:9093
    networks: [control]
    volumes: ["kit-platform:/kit:ro"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import socket as s; s.create_connection(('superlink', 9093))"]

  gateway:
    <<: *common
    command: platform /kit --part gateway --link superlink:9093
    networks: [control, a, b, c, buyer]
    sysctls: {net.ipv4.ip_forward: 0}
    volumes: ["kit-platform:/kit"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import socket as s; s.create_connection(('127.0.0.1', 9092))"]

  # Runs the studies that buyers ask for.
  queue:
    <<: *common
    command: platform /kit --part queue --link superlink:9093
    networks: [control]
    volumes: ["kit-platform:/kit"]

  # The buyer's own commands, such as:  docker compose run --rm ask quote runtime=remote runtime.kit=/kit
  ask:
    <<: *common
    profiles: [command]
    restart: "no"
    working_dir: /results
    environment: {NO_PROXY: gateway}
    networks: [buyer]
    volumes: ["kit-buyer:/kit:ro", "state-buyer:/kit/state", "${RESULTS:-./results}:/results"]

  study:
    <<: *common
    entrypoint: fedmarket ${COMMAND:-run} runtime=remote runtime.kit=/kit runtime.link=superlink:9093
    command: ${STUDY:-}
    restart: "no"
    working_dir: /results
    networks: [control]
    volumes: ["kit-platform:/kit", "${RESULTS:-./results}:/results"]
    depends_on:
      results: {condition: service_completed_successfully}
      superlink: {condition: service_started}

  a-worker:
    <<: *worker
    volumes:
      - kit-a:/kit:ro
      - state-a:/state
      - socket-a:/socket
      - ${A_DATA:-demo-a}:/data:ro

  a-node:
    <<: *node
    networks: [a]
    volumes: ["kit-a:/kit:ro", "socket-a:/socket:ro"]

  b-worker:
    <<: *worker
    volumes:
      - kit-b:/kit:ro
      - state-b:/state
      - socket-b:/socket
      - ${B_DATA:-demo-b}:/data:ro

  b-node:
    <<: *node
    networks: [b]
    volumes: ["kit-b:/kit:ro", "socket-b:/socket:ro"]

  c-worker:
    <<: *worker
    volumes:
      - kit-c:/kit:ro
      - state-c:/state
      - socket-c:/socket
      - ${C_DATA:-demo-c}:/data:ro

  c-node:
    <<: *node
    networks: [c]
    volumes: ["kit-c:/kit:ro", "socket-c:/socket:ro"]

  buyer-worker:
    <<: *worker
    command: buyer /kit --data /data --state /state --part worker --socket /socket/worker
    volumes:
      - kit-buyer:/kit:ro
      - state-buyer:/state
      - socket-buyer:/socket
      - ${BUYER_DATA:-demo-buyer}:/data:ro

  buyer-node:
    <<: *node
    command: buyer /kit --part node --socket /socket/worker --port 9094
    networks: [buyer]
    volumes: ["kit-buyer:/kit:ro", "socket-buyer:/socket:ro"]

networks:
  control: {internal: true}
  a: {internal: true}
  b: {internal: true}
  c: {internal: true}
  buyer: {internal: true}

volumes:
  kit-platform:
  kit-a:
  kit-b:
  kit-c:
  kit-buyer:
  state-a:
  state-b:
  state-c:
  state-buyer:
  socket-a:
  socket-b:
  socket-c:
  socket-buyer:
  demo-a:
  demo-b:
  demo-c:
  demo-buyer:
