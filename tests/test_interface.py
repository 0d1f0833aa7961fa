import pytest

import modules as inglenook


def test_a_model_streams_stops_early_and_names_what_is_wrong(tiny_llama, tmp_path):
    with inglenook.load(tiny_llama, device="cpu", user_data_dir=tmp_path) as model:
        asked = {"seed": 1, "max_new_tokens": 30, "ignore_eos": True}
        reply = model.chat("Hi", **asked)
        assert "".join(reply) == reply.read() == model.chat("Hi", **asked).read()
        assert (reply.finish_reason, reply.completion_tokens) == ("length", 30)
        for _ in (abandoned := model.complete("Hi", ignore_eos=True)):
            break
        assert abandoned.finish_reason is None
        for options, words in [({"top_p": 7}, "top_p must be"), ({"heat": 1}, "not an option")]:
            with pytest.raises(inglenook.InglenookError, match=words):
                model.chat("Hi", **options)
    with pytest.raises(inglenook.InglenookError, match="colour is not accepted"):
        inglenook.load(tiny_llama, colour="red")
    assert not (tmp_path / "inglenook.db").exists()
