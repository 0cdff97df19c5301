"""The entry point of `python -m gatewright.cli`."""

from gatewright.cli.app import main

raise SystemExit(main())
