"""What replicas trust Redis with, and what they do when it takes no writes."""

import hashlib
import hmac
import json

import pytest

from tests.farm.calls import compile_once
from tests.farm.servers import Redis, total
from tests.harness import NEUTROND, DaemonFailed, free_port, wait_until
from tests.harness.certificates import Authority
from tests.packaging.commands import run

ONLY_REDIS = ("--cache-memory", 0, "--cache-disk", 0)


def store(daemon, model):
    answer = compile_once(daemon.address, model)
    daemon.settle()
    return answer


def name_of(answer, layout=2):
    return f"neutrond:{layout}:entries:{answer.report.run.cache_key}"


def signed(key, name, contents):
    """As docs/cache.md defines it."""
    return contents + hmac.digest(key, name.encode() + hashlib.sha256(contents).digest(), "sha256")


def fault_of(daemon):
    tiers = json.loads(daemon.cli.run("cache", "--format", "json").stdout)["tiers"]
    return tiers[-1]["fault"]


def test_only_what_a_replica_signed_for_that_name_is_used(start_daemon, redis, signing_key, small, expected):
    daemon = start_daemon(*redis.flags, *ONLY_REDIS, "--redis-signing-key", signing_key)
    name, other = name_of(store(daemon, small[0])), name_of(store(daemon, small[1]))
    key, genuine = signing_key.read_bytes().strip(), redis.get(name)
    assert genuine == signed(key, name, genuine[:-32])
    assert store(daemon, small[0]).cache == "hit"

    entry = genuine[:-32]
    changed = {
        "unsigned": entry,
        "signed with another key": signed(b"x" * 64, name, entry),
        "signed for another name": signed(key, other, entry),
        "another model's": redis.get(other),
        "changed": entry[:-100] + bytes([entry[-100] ^ 1]) + genuine[len(entry) - 99 :],
        "cut": b"NDCE",
    }
    for count, (what, value) in enumerate(changed.items(), 1):
        redis.set(name, value)
        answer = store(daemon, small[0])
        assert (answer.cache, answer.digest) == ("miss", expected(small[0])), what
        assert total([daemon], "cache_damaged_total", tier="redis") == count, what
    assert [event["message"].count("signature is wrong") for event in daemon.events("cache")] == [1] * 6
    assert key.decode() not in daemon.log


def test_unsigned_entries_are_not_used_until_they_are_signed(start_daemon, redis, signing_key, small):
    trusting = start_daemon(*redis.flags)
    assert trusting.events("unsigned_redis")
    for seed in (0, 1):
        store(trusting, small[seed])
    flags = (*redis.flags, "--redis-signing-key", signing_key)
    careful = start_daemon(*flags)
    assert store(careful, small[0]).cache == "miss"
    redis.set(f"neutrond:1:entries:{'0' * 64}", b"no entry")

    assert run(NEUTROND, *flags, "--sign-redis-entries") == "Signed 4 entries.\n"
    assert store(careful, small[1]).cache == "hit"
    assert (careful.events("unsigned_redis"), total([careful], "cache_damaged_total")) == ([], 0)


def test_the_signing_key_rotates_without_a_miss(start_daemon, redis, signing_key, small):
    old, new = signing_key.read_text().strip(), "n" * 32
    other_file = signing_key.with_name("other")
    other_file.write_text(old)
    one, two = (
        start_daemon(*redis.flags, *ONLY_REDIS, "--redis-signing-key", path)
        for path in (signing_key, other_file)
    )

    def give(daemon, path, text, outcome="ok"):
        before = total([daemon], "loads_total", outcome=outcome)
        path.write_text(text)
        wait_until(lambda: total([daemon], "loads_total", outcome=outcome) > before, "the reload")

    store(one, small[0])
    one.cli.run("cache", "purge", "--sdk", "0.1")
    give(two, other_file, f"\ufeff{old}\r\n{new}\r\n")
    give(one, signing_key, f"{new}\n{old}\n")
    store(one, small[1])
    assert [store(each, small[seed]).cache for each in (one, two) for seed in (0, 1)] == ["hit"] * 4

    give(two, other_file, "short\n", "failed")
    assert store(two, small[0]).cache == "hit"
    give(two, other_file, new)
    assert [store(two, small[seed]).cache for seed in (1, 0)] == ["hit", "miss"]
    log = "neutrond:2:purges"
    wait_until(lambda: (value := redis.get(log)) == signed(new.encode(), log, value[:-32]), "a new signature")


@pytest.fixture
def tls_redis(authority, tmp_path):
    """Demands a client certificate, as Redis does by default. Gives its URL."""
    own, port = authority.issue("redis"), free_port()
    files = (
        "--tls-cert-file",
        own.certificate,
        "--tls-key-file",
        own.key,
        "--tls-ca-cert-file",
        authority.certificate,
    )
    server = Redis(tmp_path, "--tls-port", str(port), *map(str, files))
    yield server.url.replace("redis://", "rediss://").replace(str(server.port), str(port))
    server.kill()


def identity_flags(identity):
    return ("--redis-tls-cert", identity.certificate, "--redis-tls-key", identity.key)


def test_replicas_share_over_tls(start_daemon, tls_redis, authority, large):
    identity = authority.issue("replica")
    flags = ("--redis", tls_redis, "--redis-timeout", 60, *identity_flags(identity))
    one = start_daemon(*flags, "--redis-tls-ca", authority.certificate)
    two = start_daemon(*flags, env={"SSL_CERT_FILE": str(authority.certificate)})
    computed, fetched = store(one, large[0]), store(two, large[0])
    assert (fetched.cache, fetched.digest) == ("hit", computed.digest)
    assert total([one, two], "cache_errors_total") == 0
    assert total([one], "certificate_expiry_timestamp_seconds", setting="redis_tls_cert") == identity.expiry


def test_a_redis_that_tls_refuses_costs_only_sharing(start_daemon, tls_redis, authority, small, tmp_path):
    trust = ("--redis-tls-ca", authority.certificate)
    identity = identity_flags(authority.issue("replica"))
    stranger = Authority(tmp_path / "stranger").certificate
    for cause, url, flags in (
        ("its certificate is refused", tls_redis, (*identity, "--redis-tls-ca", stranger)),
        ("its certificate is refused", tls_redis, identity),
        ("hostname mismatch", tls_redis.replace("127.0.0.1", "localhost"), (*identity, *trust)),
        ("", tls_redis, trust),  # Redis's alert may be lost in its reset.
    ):
        daemon = start_daemon("--redis", url, "--redis-timeout", 60, *flags)
        assert cause in fault_of(daemon)
        assert total([daemon], "cache_healthy", tier="redis") == 0
        assert store(daemon, small[0]).cache == "miss"


def test_settings_for_redis_that_cannot_work_stop_the_daemon(start_daemon, redis, authority, tmp_path):
    (tmp_path / "weak").write_text("password\n")
    secure = ("--redis", redis.url.replace("redis://", "rediss://"))
    for cause, flags in (
        ("at least 32", (*redis.flags, "--redis-signing-key", tmp_path / "weak")),
        ("the value is empty", (*redis.flags, "--redis-signing-key", "")),
        ("rediss://", (*redis.flags, "--redis-tls-ca", authority.certificate)),
        ("together", (*secure, "--redis-tls-cert", authority.certificate)),
        ("expired on", (*secure, *identity_flags(authority.issue("expired", ends=-60)))),
        ("needs --redis and", ("--sign-redis-entries",)),
    ):
        with pytest.raises(DaemonFailed, match=f"exited with 2\n.*{cause}"):
            start_daemon(*flags)


def test_a_read_only_redis_serves_and_shows_as_failing(start_daemon, redis, small, tmp_path):
    (tmp_path / "primary").mkdir()
    primary = Redis(tmp_path / "primary", "--repl-diskless-sync-delay", "0")
    try:
        stored = store(start_daemon(*primary.flags), small[0])
        daemon = start_daemon(*redis.flags, *ONLY_REDIS)
        assert total([daemon], "cache_healthy", tier="redis") == 1
        redis.follow(primary)
        wait_until(lambda: redis.get(name_of(stored, 1)), "the replication")
        wait_until(lambda: "READONLY" in fault_of(daemon), "the daemon to notice, with no request")
        errors = total([daemon], "cache_errors_total")

        served = store(daemon, small[0])
        assert (served.cache, served.digest, store(daemon, small[1]).cache) == ("hit", stored.digest, "miss")
        assert total([daemon], "cache_healthy", tier="redis") == 0
        assert total([daemon], "cache_errors_total") == errors > 0
        assert "READONLY" in daemon.cli.run("cache").stdout
        assert "cannot purge Redis" in daemon.cli.run("cache", "purge", "--key", "0" * 64, status=1).stderr
    finally:
        primary.kill()

    redis.run("REPLICAOF", "NO", "ONE")
    wait_until(lambda: total([daemon], "cache_healthy", tier="redis") == 1, "the recovery")
    assert [store(daemon, small[1]).cache for _ in range(2)] == ["miss", "hit"]


def test_a_user_who_may_only_read_is_served(start_daemon, redis, small):
    store(start_daemon(*redis.flags), small[0])
    redis.run("ACL", "SETUSER", "reader", "on", ">word", "~neutrond:*", "+ping", "+get", "+getrange")
    daemon = start_daemon("--redis", f"redis://reader:word@127.0.0.1:{redis.port}", "--redis-timeout", 60)
    assert store(daemon, small[0]).cache == "hit"
    assert "NOPERM" in fault_of(daemon)
    assert total([daemon], "cache_errors_total") == 1
