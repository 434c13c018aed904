"""The sink that publishes to an MQTT broker, and buffers during the broker's outages."""

from __future__ import annotations

import json
import logging
import re
import socket
import ssl
import sys
import threading
from collections import deque
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from edgeheads.environment.dependencies import require_extra
from edgeheads.service.config import MqttConfig
from edgeheads.service.events import CountsEvent, CrossingEvent, Event, StatusEvent
from edgeheads.service.serializers import EVENT_NAMES, build_payload
from edgeheads.utils.errors import EdgeheadsError, InputError
from edgeheads.utils.redaction import escape_credentials, redact_credentials

if TYPE_CHECKING:
    from paho.mqtt.client import Client
    from paho.mqtt.reasoncodes import ReasonCode

log = logging.getLogger(__name__)

KEEPALIVE_SECONDS = 10  # a stalled broker is detected within twice this
FLUSH_TIMEOUT_SECONDS = 5.0
_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_MAX_INFLIGHT_MESSAGES = 20  # paho's limit on unacknowledged messages
# Separators, wildcards, the escape character, and the code points for which a broker closes the connection.
_RESERVED_TOPIC_CHARACTERS = re.compile("[/+#%$\0-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]")


def escape_topic_level(name: str) -> str:
    """Percent-encode the reserved characters of `name`, so that it is exactly one level of a topic."""
    return _RESERVED_TOPIC_CHARACTERS.sub(
        lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass")), name
    )


class MqttSink:
    """Publishes the events of all cameras at QoS 1, from its own thread. `handle_event` never waits for the broker.

    Status and counts are retained messages, and only the newest per topic is pending. Crossings are queued in order, up
    to `config.queue`, beyond which the oldest are dropped. Paho's own queue would reject the newest messages, and would
    fill with stale retained ones.

    Attributes:
        dropped_count: The number of crossings that overflowed the queue.

    Raises:
        InputError: If the URL, topic, credentials or certificates are invalid.
        UnavailableError: If the `mqtt` extra is not installed.
    """

    event_types = (CrossingEvent, CountsEvent, StatusEvent)

    def __init__(self, config: MqttConfig) -> None:
        require_extra("mqtt", "paho")
        self._topic_prefix = prefix = (config.topic or f"edgeheads/{escape_topic_level(socket.gethostname())}").rstrip(
            "/"
        )
        if not prefix or prefix[0] == "$" or _RESERVED_TOPIC_CHARACTERS.search(re.sub("[/%$]", "", prefix)):
            raise InputError(f"the MQTT topic {config.topic!r} must not be empty, start with $, or contain + or #")
        self.name = redact_credentials(config.url.get_secret_value())
        self.dropped_count = 0
        self._availability_topic = f"{prefix}/service"
        self._state_changed = threading.Condition()
        self._retained_payloads = {self._availability_topic: "online"}
        self._pending_retained_topics: dict[str, None] = {}  # an ordered set
        self._pending_crossings: deque[tuple[str, str]] = deque(maxlen=config.queue)  # (topic, payload)
        self._inflight_count = 0
        self._is_connected = self._is_closed = self._is_overflowing = False
        self._last_error = ""
        self._client = self._create_client(config)
        self._thread = threading.Thread(target=self._publish_pending, name="edgeheads-mqtt", daemon=True)

    def start(self) -> None:
        """Connect and publish in the background."""
        self._client.loop_start()
        self._thread.start()

    def handle_event(self, event: Event) -> None:
        """Queue `event` for publication. Any thread may call it."""
        topic = f"{self._topic_prefix}/{escape_topic_level(event.camera)}/{EVENT_NAMES[type(event)]}"
        payload = json.dumps(build_payload(event))
        if isinstance(event, CrossingEvent):
            self._enqueue_crossing(topic, payload)
        else:
            self._set_retained(topic, payload)

    def close(self) -> None:
        """Publish "offline" and all pending messages, then disconnect.

        Raises:
            EdgeheadsError: If the broker does not acknowledge them within `FLUSH_TIMEOUT_SECONDS`.
        """
        self._set_retained(self._availability_topic, "offline")
        with self._state_changed:
            self._state_changed.wait_for(lambda: not self._count_undelivered(), FLUSH_TIMEOUT_SECONDS)
            undelivered_count, self._is_closed = self._count_undelivered(), True
            self._state_changed.notify_all()
        self._thread.join()
        self._client.disconnect()
        self._client.loop_stop()
        if undelivered_count:
            cause = self._last_error or "the broker did not respond"
            raise EdgeheadsError(f"{self.name}: {undelivered_count} messages were not delivered: {cause}")

    def _count_undelivered(self) -> int:
        return len(self._pending_retained_topics) + len(self._pending_crossings) + self._inflight_count

    def _enqueue_crossing(self, topic: str, payload: str) -> None:
        with self._state_changed:
            if len(self._pending_crossings) == self._pending_crossings.maxlen:
                self.dropped_count += 1
                if not self._is_overflowing:
                    log.warning("%s: the queue is full, so the oldest crossings are being dropped", self.name)
                self._is_overflowing = True
            self._pending_crossings.append((topic, payload))
            self._state_changed.notify_all()

    def _set_retained(self, topic: str, payload: str) -> None:
        with self._state_changed:
            self._retained_payloads[topic], self._pending_retained_topics[topic] = payload, None
            self._state_changed.notify_all()

    def _can_publish(self) -> bool:
        return self._is_connected and not self._inflight_count and self._count_undelivered() > 0

    def _publish_pending(self) -> None:
        while True:
            with self._state_changed:
                self._state_changed.wait_for(lambda: self._is_closed or self._can_publish())
                if self._is_closed:
                    return
                crossing_count = min(len(self._pending_crossings), _MAX_INFLIGHT_MESSAGES)
                messages = [(*self._pending_crossings.popleft(), False) for _ in range(crossing_count)]
                messages += [(topic, self._retained_payloads[topic], True) for topic in self._pending_retained_topics]
                self._pending_retained_topics.clear()
                self._inflight_count = len(messages)
                self._is_overflowing &= bool(self._pending_crossings)
            # Outside the lock, to avoid a deadlock: paho's callbacks acquire it while they hold paho's own.
            # Paho retransmits these messages until they are acknowledged.
            for topic, payload, retain in messages:
                self._client.publish(topic, payload, qos=1, retain=retain)

    def _create_client(self, config: MqttConfig) -> Client:
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion

        try:
            url = urlsplit(escape_credentials(config.url.get_secret_value()))
            host, port = url.hostname or "", url.port or _DEFAULT_PORTS[url.scheme]
            is_valid = url.scheme in _DEFAULT_PORTS and host.encode("idna") and url.path in ("", "/")
        except (KeyError, ValueError):
            is_valid = False
        if not is_valid:
            # Redaction finds credentials only after a scheme separator.
            redacted_url = self.name if "://" in self.name else redact_credentials(f"://{self.name}")[3:]
            raise InputError(f"{redacted_url}: the MQTT url must be mqtt://HOST[:PORT], or mqtts://HOST[:PORT] for TLS")
        client = Client(CallbackAPIVersion.VERSION2)
        username = config.username or unquote(url.username or "")
        password = config.password.get_secret_value() if config.password else unquote(url.password or "")
        if username:
            client.username_pw_set(username, password or None)
        elif password:
            raise InputError(f"{self.name}: a password needs a username")
        if url.scheme == "mqtts":
            client.tls_set_context(_create_tls_context(config))
        elif config.ca_file or config.cert_file or config.key_file:
            raise InputError(f"{self.name}: ca_file, cert_file or key_file is set, but only mqtts:// uses TLS")
        client.will_set(self._availability_topic, "offline", qos=1, retain=True)
        client.reconnect_delay_set(min_delay=1, max_delay=8)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_connect_fail, client.on_publish = self._on_connect_fail, self._on_publish
        client.connect_async(host, port, KEEPALIVE_SECONDS)
        return client

    def _on_connect(self, client: Client, userdata: Any, flags: Any, reason_code: ReasonCode, properties: Any) -> None:
        if reason_code.is_failure:
            self._report_error(f"the broker rejected the connection: {reason_code}")
            return
        if self._last_error:
            log.info("%s: connected to the broker", self.name)
        with self._state_changed:
            self._is_connected, self._last_error = True, ""
            # A restarted broker may have lost the retained messages.
            self._pending_retained_topics = dict.fromkeys(self._retained_payloads)
            self._state_changed.notify_all()

    def _on_connect_fail(self, *_: object) -> None:
        error = sys.exc_info()[1]  # paho does not pass the exception, but calls this while handling it
        self._report_error(f"cannot connect: {getattr(error, 'strerror', None) or error}")

    def _on_disconnect(self, *_: object) -> None:
        with self._state_changed:
            self._is_connected = False
        if not (self._is_closed or self._last_error):
            self._report_error("the connection was lost")

    def _on_publish(self, *_: object) -> None:
        with self._state_changed:
            self._inflight_count -= 1
            self._state_changed.notify_all()

    def _report_error(self, message: str) -> None:
        if message != self._last_error:
            log.warning("%s: %s; messages will be queued", self.name, message)
        self._last_error = message


def _create_tls_context(config: MqttConfig) -> ssl.SSLContext:
    """Return a context that verifies the broker's certificate and host name, against `ca_file` or the system's CAs."""
    path = config.ca_file
    try:
        context = ssl.create_default_context(cafile=path)
        if path := config.cert_file:
            context.load_cert_chain(path, config.key_file, password="")  # without one, OpenSSL prompts on the terminal
    except OSError as error:
        raise InputError(f"{path}: cannot load this certificate or its key: {error.strerror}") from error
    return context
