"""The Python client as a process. drivers.py has the protocol."""

import json
import os
import sys

import neutrond

for line in sys.stdin:
    request = json.loads(line)
    os.environ.clear()
    os.environ.update(request["environment"])
    try:
        result = neutrond.compile(request["model"], server=neutrond.Client(retry=request["retry"]))
        answer = {"cache": result.report.cache}
    except neutrond.Error as error:
        answer = {"error": str(error)}
    print(json.dumps(answer), flush=True)
