from art_cl.data import sources


def test_list_verify_and_fetch(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ART_CL_DATA", str(tmp_path))
    assert "needs mnist, fashion-mnist, kmnist" in cli("data", "list")[1]
    assert cli("data", "verify")[0] == 0
    (tmp_path / "MNIST/raw").mkdir(parents=True)
    (tmp_path / "MNIST/raw/train-images-idx3-ubyte.gz").write_text("<html>Sorry</html>")
    status, out, _ = cli("data", "verify")
    assert (status, "Delete MNIST/raw/train-images-idx3-ubyte.gz" in out) == (2, True)

    asked = []
    monkeypatch.setattr(sources, "load_download", lambda name, folder, _: (asked.append((name, folder)), ()))
    assert cli("data", "fetch", "rotated", "--data-dir", tmp_path / "other")[0] == 0
    assert asked == [("mnist", tmp_path / "other")]
    assert "did you mean 'kmnist'" in cli("data", "fetch", "kmnis")[2]


def test_dry_run_lists_and_writes_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text('[attack]\nlearner = ["si", "ewc"]\neps = [0.1, 0.25]\n[certify]')
    status, out, _ = cli("study", "s.toml", "--dry-run")
    assert (status, "5 runs" in out, out.count("0.25")) == (0, True, 2)
    assert [path.name for path in tmp_path.iterdir()] == ["s.toml"]
