"""Reading a party's own file, and turning its rows into numbers under the common schema."""
