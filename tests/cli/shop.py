"""A graph with no model. The item of each order selects how its run behaves."""

import time
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

import gatewright as gw


class Order(BaseModel):
    id: str
    item: str
    amount: Decimal


class Bill(BaseModel):
    item: str
    total: Decimal


@gw.node
def price(order: Order) -> Bill | gw.Stop:
    if order.item == "slow":
        with Path("started").open("a") as file:
            print(order.id, file=file)
        while not Path("released").exists():
            time.sleep(0.01)
    if order.item == "verbose":
        print("pricing", order.id)
    if order.item == "broken" and not Path("fixed").exists():
        raise ValueError(f"no price for order {order.id}")
    if order.item == "gift":
        return gw.Stop("Gifts are free.")
    return Bill(item=order.item, total=order.amount * 2)


@gw.gate
def check_total(bill: Bill) -> gw.Accept | gw.Unsure:
    return gw.Accept() if bill.total < 1000 else gw.Unsure("It is a large bill.")


approve = gw.review(Bill, name="approve")

shop = gw.Graph("shop", input=Order, output=Bill, id=lambda order: order.id)
shop.chain(gw.START, price, check_total)
shop.branch(check_total, accept=gw.END, unsure=approve)
shop.branch(approve, accept=gw.END, reject=gw.DEAD_LETTER)
