"""The buyer's handlers: scoring trial models, and receiving the final one."""

from buyer_client.buyer import Buyer

__all__ = ["Buyer"]
