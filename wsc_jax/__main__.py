import sys

from wsc_jax.cli import main

sys.exit(main())
