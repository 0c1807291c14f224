"""The disk cache of kernels."""

from cellfold.kernel import cache


def test_an_entry_is_made_once(tmp_path, monkeypatch):
    monkeypatch.setenv("CELLFOLD_CACHE", str(tmp_path / "new"))
    assert cache.remember("key", lambda: b"first") == b"first"
    assert cache.remember("key", lambda: b"second") == b"first"
    assert cache.remember("another key", lambda: b"second") == b"second"


def test_a_damaged_entry_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("CELLFOLD_CACHE", str(tmp_path))
    cache.remember("key", lambda: b"first")
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cache.remember("key", lambda: b"second") == b"second"


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CELLFOLD_CACHE", str(tmp_path / "file" / "cache"))
    assert cache.remember("key", lambda: b"code") == b"code"


def test_the_cache_is_left_alone_once_the_sources_have_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("CELLFOLD_CACHE", str(tmp_path))
    cache.remember("stored", lambda: b"new code")
    monkeypatch.setattr(cache, "_STAMPS_AT_IMPORT", {})
    assert cache.remember("stored", lambda: b"old code") == b"old code"
    cache.remember("not stored", lambda: b"old code")
    assert len(list(tmp_path.iterdir())) == 1
