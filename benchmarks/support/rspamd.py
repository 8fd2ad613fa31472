"""A private rspamd and Redis on unix sockets, with Bayes alone: no rules and no look-ups.

Unlike the stock set-up it learns every message and scores from the first, which favours it.
"""

import functools
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
from contextlib import ExitStack

from benchmarks.support.filters import Filter
from tests.support.daemon import connect
from tests.support.rig import program, running, wait_for

_CONFIG = """
lua = "@/probability.lua";
options {
  filters = ""; tempdir = "@"; hs_cache_dir = "%s"; disable_hyperscan = true;
  url_tld = "${SHAREDIR}/effective_tld_names.dat"; dns { nameserver = ["127.0.0.1:%d"]; }
  classify_headers = ["User-Agent", "X-Mailer", "Content-Type", "X-MimeOLE"];
  allow_raw_input = true; words_decay = 600;
}
logging { type = "file"; filename = "@/log"; level = "error"; }
actions { reject = 15; }
classifier "bayes" {
  tokenizer { name = "osb"; } cache { } new_schema = true;
  backend = "redis"; servers = "@/redis.sock"; timeout = 30s; min_tokens = 11; min_learns = 1;
  statfile { symbol = "BAYES_HAM"; spam = false; }
  statfile { symbol = "BAYES_SPAM"; spam = true; }
}
worker "controller" { bind_socket = "@/controller.sock"; count = 1; }
"""
# Scanning in the proxy itself spares rspamd a hop for each message.
_MILTER = """
worker "rspamd_proxy" {
  bind_socket = "@/milter.sock"; milter = true; timeout = 120s; count = %d;
  upstream "local" { default = true; self_scan = true; }
}
"""
# Its symbols round the probability, and are absent in the middle of the range. The header shows
# a milter client that Bayes has run.
_PROBABILITY = """
rspamd_config:register_symbol{name = 'PROBABILITY', type = 'postfilter', score = 0.0,
  callback = function(task)
    local p = task:get_mempool():get_variable('bayes_prob', 'double')
    local text = string.format('%.17g', p or 0.5)
    task:insert_result('PROBABILITY', 1.0, text)
    if p then task:set_milter_reply({add_headers = {['X-Bayes'] = text}}) end
  end}
"""


@functools.cache
def _pattern_cache():
    """Shared, as rspamd otherwise spends some 20 s of each start compiling its list of domains."""
    return tempfile.TemporaryDirectory()


class Rspamd(Filter):
    """Spam is when BAYES_SPAM fires. With `milter_workers`, it listens on `milter` too."""

    def __init__(self, home, milter_workers=0):
        self._home, self.milter = home, f"unix:{home}/milter.sock"
        (home / "probability.lua").write_text(_PROBABILITY)
        redis = [program("redis-server", "redis-server"), "--port", 0, "--save", ""]
        rspamd = [program("rspamd", "rspamd"), "--no-fork", "--config", home / "config"]
        with ExitStack() as stack:
            # It insists on a name server, though it has nothing to ask. This one is deaf.
            resolver = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            resolver.bind(("127.0.0.1", 0))
            config = _CONFIG % (_pattern_cache().name, resolver.getsockname()[1])
            config += _MILTER % milter_workers if milter_workers else ""
            (home / "config").write_text(config.replace("@", str(home)))
            self._start(stack, [*redis, "--unixsocket", home / "redis.sock"], "redis.sock")
            self._start(stack, rspamd + ["--insecure"] * (os.geteuid() == 0), "controller.sock")
            self._running = stack.pop_all()

    def learn(self, mails):
        for mail in mails:
            error = self._post("/learnspam" if mail.spam else "/learnham", mail).get("error")
            if error and not re.search("already learned|less tokens", error):
                raise RuntimeError(f"rspamd: {mail.path}: {error}")

    def score(self, mails):
        replies = (self._post("/checkv2", mail)["symbols"] for mail in mails)
        return [(float(s["PROBABILITY"]["options"][0]), "BAYES_SPAM" in s) for s in replies]

    def close(self):
        self._running.close()

    def _start(self, stack, command, socket_name):
        stack.enter_context(running(command, cwd=self._home, stdout=subprocess.DEVNULL))
        wait_for((self._home / socket_name).exists, command[0], seconds=600)

    def _post(self, url, mail):
        client = http.client.HTTPConnection("localhost")
        with connect(f"unix:{self._home}/controller.sock") as client.sock:
            client.request("POST", url, mail.path.read_bytes())
            return json.loads(client.getresponse().read() or "{}")
