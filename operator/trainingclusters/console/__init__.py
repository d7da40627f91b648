"""The console: the commands' documents as web pages, for `ui` and `report -o html`.

`server` listens, `guard` refuses requests that are not the user's, and `routes` has a function for each URL.
That function asks `data/` for what was last read, has a command's own builder make a document of it, lets
`pages/` arrange the document, and renders one of the `templates/`. `static/refresh.js` then fetches the same
URL again and again, and changes only what differs.
"""
