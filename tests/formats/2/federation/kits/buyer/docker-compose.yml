# Start with:  DATA=/folder/with/your/data docker compose up -d
# DATA holds your one data file, or is your folder of images. Only the worker sees it.
name: fedmarket-buyer-774601

x-common: &common
  image: ${FEDMARKET_IMAGE:-fedmarket}
  user: ${FEDMARKET_USER:-1000}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  worker:
    <<: *common
    command: buyer /kit --data /data --part worker --socket /socket/worker
    network_mode: none
    environment: {XDG_CACHE_HOME: /kit/state/cache, HF_HUB_OFFLINE: "1", PYTHONPATH: /models}
    volumes:
      - ./config:/kit/config:ro
      - ./state:/kit/state
      - ${DATA:?set DATA to the folder of your data}:/data:ro
      - ${MODELS:-models}:/models:ro
      - socket:/socket
    healthcheck:
      test: [CMD, python, -c, "import socket as s; s.socket(s.AF_UNIX).connect('/socket/worker')"]
      interval: 10s
      start_period: 120s

  node:
    <<: *common
    command: buyer /kit --part node --socket /socket/worker --port 9094
    environment: [HTTPS_PROXY, NO_PROXY]
    volumes:
      - ./config:/kit/config:ro
      - socket:/socket:ro
    healthcheck:
      test: [CMD, python, -c, "import socket as s; s.create_connection(('127.0.0.1', 9094))"]
      interval: 10s
      start_period: 120s

  # Any command for this kit, such as:  docker compose run --rm fedmarket status /kit
  fedmarket:
    <<: *common
    profiles: [command]
    restart: "no"
    environment: [HTTPS_PROXY, NO_PROXY]
    working_dir: /kit/state
    volumes:
      - ./config:/kit/config:ro
      - ./state:/kit/state

volumes:
  socket:
  models:
