"""One KRaft node that can be stopped and started again, with its data and its ports."""

import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from tests.broker.hosts import QUICK_START, NoBrokerError, find_host
from tests.broker.sandbox import eventually
from tests.ports import free_port

_SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
    "log.index.size.max.bytes": 1 << 20,
}
_HASTY = {
    "broker.heartbeat.interval.ms": 250,
    # A node that stalls for longer fences itself, and so loses its leaders and coordinators. A killed one waits it out.
    "broker.session.timeout.ms": 20_000,
    "group.min.session.timeout.ms": 500,
    "group.consumer.min.session.timeout.ms": 1000,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.heartbeat.interval.ms": 200,
    "log.cleaner.backoff.ms": 200,
    "log.initial.task.delay.ms": 500,
    "log.retention.check.interval.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
}
_PASSWORDS = {"admin": "admin-secret", "limited": "limited-secret"}
_SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")


def _if_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise NoBrokerError(f"port {port} is taken: stop what listens on it") from None
    return port


def admin_client(brokers):
    """Keep a reference to it for as long as you wait on its futures."""
    return AdminClient({"bootstrap.servers": brokers.bootstrap, "log_level": 0, "reconnect.backoff.max.ms": 200})


class Broker:
    """Use it in a `with` block, which raises NoBrokerError if this machine cannot run one.

    `bootstrap` is plain text, and has every right. A `secure` broker also has `secure_bootstrap`, with TLS, SASL and
    an authorizer; see `credentials`. A `hasty` one starts quickly and has short sessions and cleaner intervals, which
    suits tests and not benchmarks. `properties` go into server.properties.
    """

    replicas, admin = 1, admin_client

    def __init__(self, *, port=0, ports=None, secure=False, hasty=True, heap="512m", properties=None, host=find_host):
        self._ports = ports or [_if_free(port) if port else free_port(), free_port(), free_port()]
        self._secure, self._find_host = secure, host
        self.bootstrap, self.secure_bootstrap, self._controller = (f"127.0.0.1:{port}" for port in self._ports)
        self._java_options = [f"-Xmx{heap}", *(QUICK_START if hasty else ())]
        self._properties = _SINGLE_NODE | (_HASTY if hasty else {}) | (properties or {})

    def __enter__(self):
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trackmatch-kafka-")))
            self._host = self._find_host(self._folder)
            properties = self._addresses() | (self._security() if self._secure else {}) | self._properties
            users = [
                f"--add-scram={mechanism}=[name={user},password={password}]"
                for mechanism in (_SCRAM if self._secure else ())
                for user, password in _PASSWORDS.items()
            ]
            text = "".join(f"{name}={value}\n" for name, value in properties.items())
            self._host.prepare(text, self._ports[:2], self._java_options, users)
            stack.callback(self._host.remove)
            self.start()
            if self._secure:
                self._grant_limited_rights()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self):
        """Returns once the broker answers."""
        self._host.start()
        admin, deadline = self.admin(), time.monotonic() + 180
        while self._host.is_running() and time.monotonic() < deadline:
            with suppress(KafkaException):
                if admin.list_topics(timeout=0.5).brokers:
                    return
        raise NoBrokerError(f"Kafka did not start (it needs Java 25): {self._host.log()[-2000:]}")

    def stop(self, *, kill=False):
        self._host.stop(kill)

    def restart(self, *, kill=False):
        self.stop(kill=kill)
        self.start()

    def add_acls(self, bindings):
        """Returns once the broker applies them, which is some time after the controller has answered."""
        admin = self.admin()
        for added in admin.create_acls(bindings).values():
            added.result()
        every = AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")
        eventually(lambda: set(bindings) <= set(admin.describe_acls(every).result()))

    def credentials(self, user="admin", mechanism="PLAIN"):
        """Client settings for `secure_bootstrap`. "admin" may do anything; "limited" may only read and write."""
        return {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self._folder / "certificate.pem"),
            "sasl.mechanism": mechanism,
            "sasl.username": user,
            "sasl.password": _PASSWORDS[user],
        }

    def _addresses(self):
        public = {"PLAINTEXT": self._ports[0]} | ({"SASL_SSL": self._ports[1]} if self._secure else {})
        listeners = [f"{name}://{self._host.listens_on}:{port}" for name, port in public.items()]
        return {
            "listeners": ",".join([*listeners, f"CONTROLLER://{self._controller}"]),
            "advertised.listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in public.items()),
            "controller.quorum.voters": f"1@{self._controller}",
            "log.dirs": self._host.data,
        }

    def _security(self):
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
        files = "-keyout key.pem -out certificate.pem"
        subprocess.run(f"{request} {files}".split(), cwd=self._folder, check=True, capture_output=True)
        key, certificate = ((self._folder / name).read_text().replace("\n", " ") for name in files.split()[1::2])
        module, users = "org.apache.kafka.common.security", (f'user_{u}="{p}"' for u, p in _PASSWORDS.items())
        logins = {"PLAIN": f"{module}.plain.PlainLoginModule required {' '.join(users)};"}
        logins |= dict.fromkeys(_SCRAM, f"{module}.scram.ScramLoginModule required;")
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": key,
            "ssl.keystore.certificate.chain": certificate,
            "sasl.enabled.mechanisms": ",".join(logins),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:admin",
        } | {f"listener.name.sasl_ssl.{name.lower()}.sasl.jaas.config": login for name, login in logins.items()}

    def _grant_limited_rights(self):
        rights = [
            (ResourceType.TOPIC, AclOperation.READ),
            (ResourceType.TOPIC, AclOperation.WRITE),
            (ResourceType.GROUP, AclOperation.READ),
            (ResourceType.TRANSACTIONAL_ID, AclOperation.WRITE),
        ]
        bindings = [
            AclBinding(kind, "*", ResourcePatternType.LITERAL, "User:limited", "*", operation, AclPermissionType.ALLOW)
            for kind, operation in rights
        ]
        self.add_acls(bindings)
