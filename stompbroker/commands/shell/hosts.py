"""The commands about virtual hosts and the nodes that serve them."""

from stompbroker.commands.shell.api import Api, Entry, route, text
from stompbroker.commands.shell.command import (
    Arguments,
    Command,
    Parser,
    add_yes,
    confirm,
    must_ask,
)
from stompbroker.commands.shell.output import Column, figure, print_list, report, words


def _node_note(node: Entry) -> str:
    notes = ["leaving"] if node["leaving"] else []
    if node["lacks"]:
        notes.append(f"its settings lack {', '.join(node['lacks'])}")
    return "; ".join(notes)


_HOSTS = (
    words("HOST", "name"),
    words("STATE", "state"),
    words("NODE", "node"),
    Column("", lambda host: host["cause"] or ""),
)
_NODES = (
    words("NODE", "name"),
    words("ADDRESS", "address"),
    words("VERSION", "version"),
    figure("CONNECTIONS", "connections"),
    figure("RELAYED", "relayed"),
    figure("CPU", "cpu", "{:.0%}".format),
    words("HOSTS", "hosts", lambda hosts: ", ".join(hosts) or "-"),
    Column("", _node_note),
)


def hosts(api: Api, arguments: Arguments) -> None:
    print_list(arguments, [api.get("/hosts")], _HOSTS, "hosts")


def nodes(api: Api, arguments: Arguments) -> None:
    print_list(arguments, [api.get("/nodes")], _NODES, "nodes")


def _add_move(parser: Parser) -> None:
    parser.add_argument("host", type=text, metavar="HOST", help="the virtual host")
    parser.add_argument("--to", type=text, required=True, metavar="NODE", help="as it is listed")


def move_host(api: Api, arguments: Arguments) -> None:
    if must_ask(arguments):
        confirm(f"Move host {arguments.host} to {arguments.to}, and disconnect its clients?")
    host = api.post(route("hosts", arguments.host, "move"), node=arguments.to)
    report(arguments, host, f"Host {host['name']} is served by {host['node']}.")


COMMANDS = {
    "hosts": Command(hosts),
    "nodes": Command(nodes),
    "move-host": Command(move_host, (_add_move, add_yes)),
}
