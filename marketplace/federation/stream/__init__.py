"""Streams: exchanges that pass through the gateway, within one long Flower message.

The platform's end is here, the node's end is `party.stream`, and they meet in
`runtime.switchboard`. Both ends dial the gateway, which holds a call until it has an answer.
"""
