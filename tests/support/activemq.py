"""Debian's ActiveMQ in a child process."""

import os
from pathlib import Path

from tests.support import need_program, unavailable
from tests.support.other_broker import OtherBroker

# For a quick start on few cores. Nothing here is measured.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
STATISTICS_JARS = {"libxstream-java": "xstream.jar", "libjettison-java": "jettison.jar"}


class ActiveMQ(OtherBroker):
    """`policy` is attributes for every queue's policy entry, such as `maxPageSize="100"`.

    `statistics` turns on the statistics plugin.
    """

    def __init__(self, folder, policy="", *, statistics=False):
        if not Path("/usr/share/activemq").is_dir():
            unavailable("Debian's activemq")
        need_program("java")
        for package, jar in STATISTICS_JARS.items():
            if statistics and not Path("/usr/share/java", jar).exists():
                unavailable(f"Debian's {package}")
        environment = {
            "JAVA_TOOL_OPTIONS": os.environ.get("JAVA_TOOL_OPTIONS", JAVA_OPTIONS),
            "ACTIVEMQ_POLICY": policy,
            "ACTIVEMQ_STATISTICS": "yes" if statistics else "no",
        }
        super().__init__("activemq", folder, environment)
