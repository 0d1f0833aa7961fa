"""The page's notice of a damaged database."""

from playwright.sync_api import expect

from ..store.test_damage import fill, first_messages


def test_the_page_says_that_the_database_is_damaged(make_app, serve, visit, tmp_path):
    path = tmp_path / "data" / "inglenook.db"
    fill(path, has_account=False)
    path.write_bytes(first_messages(path.read_bytes()))
    app = make_app()
    app.start_storage_upkeep()
    tab = visit(serve(app))
    expect(tab.page.get_by_role("alert").filter(has_text="is damaged")).to_be_in_viewport()
