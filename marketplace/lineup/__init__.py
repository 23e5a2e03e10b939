"""Which column, code and unit of one party is which of another, as far as summaries tell.

Evidence is the natural logarithm of a likelihood ratio. It allows for populations that really
differ, so that it stays low where they could explain what is seen. Both the data check and
`fedmarket match` use it. docs/method.md gives the model.
"""
