"""The console: pages on loopback for a buyer, a seller, the operator, or a folder of studies."""
