"""The seller's handlers: sampling, local training, and keeping what the platform tells it."""

from seller_client.seller import Seller

__all__ = ["Seller"]
