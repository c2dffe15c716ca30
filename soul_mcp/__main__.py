"""The `soul-mcp` program."""

import sys


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # A hook runs before every prompt, so it imports neither the command-line library nor the settings.
    if arguments[:1] == ["hook"] and not {"--help", "-h"} & set(arguments):
        from soul_mcp.hooks import client

        client.main(arguments[1:])
    else:
        from soul_mcp.config import name_socks_version, spare_blas_threads

        name_socks_version()
        spare_blas_threads()
        from soul_mcp.cli.main import run

        run(arguments)


if __name__ == "__main__":
    main()
