import sys

from marketplace.cli.main import program

sys.exit(program())
