"""Writes sales.csv, the guides' made-up weekly sales of four products in three stores.

The last four weeks are a plan: they have prices and promotions, and no units yet.
"""

import csv
import math
import random
from datetime import date, timedelta
from itertools import product

WEEKS_SOLD = 130
WEEKS_PLANNED = 4
STORE_SIZES = {"Central": 1.5, "Harbour": 1.0, "Riverside": 0.7}
USUAL_PRICES = {"Coffee": 8.0, "Juice": 3.0, "Milk": 1.5, "Tea": 4.0}
ELASTICITIES = {"Coffee": -1.8, "Juice": -2.4, "Milk": -0.5, "Tea": -1.2}
PROMO_LIFT = 1.4

random.seed(1)
with open("sales.csv", "w", newline="") as file:
    rows = csv.writer(file)
    rows.writerow(["week", "store", "product", "price", "promo", "units"])
    for number, store, item in product(range(WEEKS_SOLD + WEEKS_PLANNED), STORE_SIZES, USUAL_PRICES):
        week = date(2023, 7, 3) + timedelta(weeks=number)
        promo = random.random() < 0.15
        # As in a real shop, a promotion comes with a price cut.
        price = round(USUAL_PRICES[item] * random.uniform(0.9, 1.1) * (0.85 if promo else 1), 2)
        units = 200 * STORE_SIZES[store] * (price / USUAL_PRICES[item]) ** ELASTICITIES[item]
        units *= PROMO_LIFT if promo else 1
        units *= 1 + 0.1 * math.cos(2 * math.pi * number / 52.18)
        units *= random.lognormvariate(0, 0.08)
        rows.writerow([week, store, item, price, int(promo), round(units) if number < WEEKS_SOLD else ""])
