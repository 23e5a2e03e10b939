"""Choosing a purchase from trials: plain functions over arrays, without Flower or torch."""
