"""moto_in_turn.py PORT: moto's S3 server on loopback, answering one request at a time.

moto checks a condition and then writes, with no lock, so two racing writers could both win.
"""

import io
import sys
import threading

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
from werkzeug.wsgi import get_input_stream

moto = DomainDispatcherApplication(create_backend_app)
turn = threading.Lock()


def application(environ, start_response):
    # Read first, so that a client which stops in the middle of its body holds up nobody.
    environ["wsgi.input"] = io.BytesIO(get_input_stream(environ).read())
    with turn:
        return moto(environ, start_response)


run_simple("127.0.0.1", int(sys.argv[1]), application, threaded=True)
