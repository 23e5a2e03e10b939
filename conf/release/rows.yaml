# The paper's release. The platform can rebuild the rows from it.
name: rows
