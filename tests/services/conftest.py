"""Debian's Virtuoso and MediaWiki on loopback, and a go-between for the faults that they cannot be made to have."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit
from xml.sax.saxutils import escape

import pytest

sys.path.insert(0, str(Path(__file__).parent))
import sample_knowledge

MEDIAWIKI = Path("/usr/share/mediawiki")
VIRTUOSO_INI = """
[Database]
DatabaseFile = virtuoso.db
ErrorLogFile = virtuoso.log
LockFile = virtuoso.lck
TransactionFile = virtuoso.trx
xa_persistent_file = virtuoso.pxa
[Parameters]
ServerPort = 127.0.0.1:{sql}
DisableUnixSocket = 1
DirsAllowed = .
NumberOfBuffers = 10000
MaxSortedTopRows = 200
[HTTPServer]
ServerPort = 127.0.0.1:{http}
ServerThreads = 4
[SPARQL]
ResultSetMaxRows = 100
"""
# The hook stands in for the Disambiguator extension, which Debian does not ship.
MORE_SETTINGS = """
wfLoadExtension('TextExtracts');
$wgMainCacheType = CACHE_NONE;
$wgJobRunRate = 0;
$wgHooks['ParserAfterParse'][] = function ($parser, &$text) {
    if (strpos($text, '__DISAMBIG__') !== false) $parser->getOutput()->setPageProperty('disambiguation', '');
};
"""


def need(is_there, package):
    if not is_there and not os.environ.get("CI"):
        pytest.skip(f"{package} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, folder, sign, **options):
    """Run a server in a folder, from when its output holds the sign that it is ready."""
    log = folder / "output.txt"
    with log.open("wb") as out, subprocess.Popen(command, cwd=folder, stdout=out, stderr=out, **options) as server:
        try:
            deadline = time.monotonic() + 90
            while sign not in log.read_text(errors="replace"):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text(errors="replace")
                time.sleep(0.05)
            yield
        finally:
            server.kill()


@pytest.fixture(scope="session")
def virtuoso(real_data, tmp_path_factory):
    need(shutil.which("virtuoso-t"), "virtuoso-opensource-7-bin")
    folder, sql, http = tmp_path_factory.mktemp("virtuoso"), free_port(), free_port()
    (folder / "virtuoso.ini").write_text(VIRTUOSO_INI.format(sql=sql, http=http))
    (folder / "data.nt").write_text("\n".join(sample_knowledge.triples(real_data)), encoding="utf-8")
    with running(
        ["virtuoso-t", "+foreground", "+configfile", "virtuoso.ini"], folder, f"Server online at 127.0.0.1:{sql}"
    ):
        load = "exec=DB.DBA.TTLP_MT(file_to_string_output('data.nt'), '', 'http://dbpedia.org'); checkpoint;"
        loaded = subprocess.run(["isql-vt", f"127.0.0.1:{sql}", "dba", "dba", load], capture_output=True, text=True)
        assert "Error" not in loaded.stdout + loaded.stderr
        yield f"http://127.0.0.1:{http}/sparql"


@pytest.fixture(scope="session")
def mediawiki(real_data, tmp_path_factory):
    need(MEDIAWIKI.exists() and shutil.which("php"), "mediawiki")
    folder, port = tmp_path_factory.mktemp("mediawiki"), free_port()
    settings = folder / "LocalSettings.php"
    environment = os.environ | {"MW_CONFIG_FILE": str(settings)}

    def maintain(script, *arguments):
        run = subprocess.run(
            ["php", MEDIAWIKI / "maintenance" / script, *arguments], env=environment, capture_output=True
        )
        assert run.returncode == 0, run.stdout + run.stderr

    place = ["--server", f"http://127.0.0.1:{port}", "--scriptpath", "", "--confpath", folder]
    maintain(
        "install.php", "--dbtype", "sqlite", "--dbpath", folder, *place, "--pass", os.urandom(9).hex(), "Birds", "Admin"
    )
    settings.write_text(settings.read_text() + MORE_SETTINGS)
    pages = "".join(
        f"<page><title>{escape(title)}</title><ns>0</ns><revision><timestamp>2020-01-01T00:00:00Z</timestamp>"
        f"<contributor><ip>127.0.0.1</ip></contributor><text>{escape(text)}</text></revision></page>"
        for title, text in sample_knowledge.pages(real_data).items()
    )
    namespace = "http://www.mediawiki.org/xml/export-0.11/"
    (folder / "pages.xml").write_text(f'<mediawiki xmlns="{namespace}">{pages}</mediawiki>', encoding="utf-8")
    maintain("importDump.php", folder / "pages.xml")
    command = ["php", "-d", "opcache.enable_cli=1", "-S", f"127.0.0.1:{port}", "-t", MEDIAWIKI]
    with running(command, folder, "started", env=environment):
        yield f"http://127.0.0.1:{port}/api.php"


@pytest.fixture
def relay(monkeypatch, empty_cache):
    """Passes requests on to `target`, once each of `faults` has had its turn. Waits are noted, and not waited."""
    state = SimpleNamespace(target="", faults=[], requests=[], waits=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            state.requests.append(SimpleNamespace(body=body.decode(), agent=self.headers["User-Agent"]))
            fault = state.faults.pop(0) if state.faults else None
            if fault == "drop":
                return
            if fault is None:
                target = urlsplit(state.target)
                with closing(HTTPConnection(target.netloc)) as connection:
                    connection.request("POST", target.path, body, dict(self.headers))
                    answer = connection.getresponse()
                    fault = answer.status, {k: v for k, v in answer.getheaders() if k.startswith("X-S")}, answer.read()
            self.send_response(fault[0])
            for header in fault[1].items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(fault[2])

        def log_message(self, *_):
            pass

    clock = SimpleNamespace(
        sleep=lambda wait: wait > 0.1 and state.waits.append(wait), time=time.time, monotonic=time.monotonic
    )
    monkeypatch.setattr("fieldmark.data.remote.client.time", clock)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}/"
        yield state
        server.shutdown()
