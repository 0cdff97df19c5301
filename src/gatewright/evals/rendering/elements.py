"""Construction of HTML and SVG elements."""

from xml.etree.ElementTree import Element, SubElement

from gatewright._text import escape_for_terminal


def add_element(
    parent: Element, tag: str, text: str | None = None, css_class: str = "", **attributes: object
) -> Element:
    """Append an element to `parent` and return it.

    All the text of a report passes through this function, so it is never interpreted as markup. An underscore in the
    name of an attribute becomes a hyphen.
    """
    element = SubElement(parent, tag)
    for name, value in attributes.items():
        formatted_value = f"{value:.1f}" if isinstance(value, float) else escape_for_terminal(str(value))
        element.set(name.replace("_", "-"), formatted_value)
    if css_class:
        element.set("class", css_class)
    if text:
        element.text = escape_for_terminal(text)
    return element
