"""What a party releases about its rows, the noise that protects it, and the audit."""
