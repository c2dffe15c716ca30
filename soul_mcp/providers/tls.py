"""The TLS settings that all model calls share.

Loading the certificates is nearly all of the time that an HTTP client takes to build. It happens once, as this module
is imported, and `Model` imports it in a thread.
"""

import httpx2

CONTEXT = httpx2.create_ssl_context()
