format: 2
releases: [dp]
require_epsilon: true
max_epsilon: 5
peers: {b: a7989d2170ae59a325236a5eab13a09d055628c58aeb5cc796c33a95a2368757}
