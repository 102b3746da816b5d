def test_a_reload_says_what_it_did(shell, start_broker):
    broker = start_broker("[host:shop]")

    def reload(settings, *flags):
        broker.config_file.write_text(f"[host:shop]\n{settings}")
        return shell("reload", *flags, url=broker.console_url)

    assert reload("") == (0, b"Reloaded. No setting has changed.\n", "")
    changed = reload("[limits]\nmax_headers = 50\n[store]\nurl = sqlite:///other.db")
    assert changed.out == "Applied: [limits] max_headers\nNeeds a restart: [store] url\n"
    idle = reload("[limits]\nmax_headers = 50\n[queue:>]\nmax_lag = 1MB", "--vhost", "shop")
    assert idle.status == 0 and "\nWarning: " in idle.out
    bad = reload("[limits]\nmax_headers = many")
    assert bad[:2] == (1, b"") and "stompbroker.ini, line 3" in bad.error
    assert reload("", "--json").json.keys() == {"applied", "needs_restart", "warnings"}
