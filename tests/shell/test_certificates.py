import trustme


def test_commands_present_a_client_certificate(shell, start_broker, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    for holder, identity in (("server", "127.0.0.1"), ("client", "operator@example.org")):
        pem = authority.issue_cert(identity).private_key_and_cert_chain_pem
        pem.write_to_path(tmp_path / f"{holder}.pem")
    url = start_broker(
        f"[broker]\ntls_certificate = {tmp_path}/server.pem\ntls_key = {tmp_path}/server.pem\n"
        f"tls_client_ca = {ca}\n[admin]\ntls = yes\n"
        "[user:operator]\ncertificate = operator@example.org\nconsole = read"
    ).console_url

    for flags, advice in (([], "--tls-ca"), (["--tls-ca", ca], "--tls-certificate")):
        refused = shell("status", *flags, url=url)
        assert refused.status == 2 and advice in refused.error
    flags = "--tls-ca", ca, "--tls-certificate", tmp_path / "client.pem"
    assert shell("status", *flags, url=url) == (0, b"No queues.\n\nNo warnings.\n", "")
