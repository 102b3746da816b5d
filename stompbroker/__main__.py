import sys

from stompbroker.cli import main

sys.exit(main())
