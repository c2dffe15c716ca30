"""The `soul-mcp` program."""

import sys

from soul_mcp.config import spare_blas_threads


def main(arguments: list[str] | None = None) -> None:
    spare_blas_threads()
    arguments = sys.argv[1:] if arguments is None else arguments
    # A hook runs before every prompt, so it does not pay for the command-line library.
    if arguments[:1] == ["hook"] and not {"--help", "-h"} & set(arguments):
        from soul_mcp.hooks import hook

        hook.main(arguments[1:])
    else:
        from soul_mcp.cli.main import run

        run(arguments)


if __name__ == "__main__":
    main()
