-- One row for each invoice line. `pipeline demo` creates this table, in MySQL or SQLite.
CREATE TABLE retails (
    invoice_no     VARCHAR(16) NOT NULL PRIMARY KEY,
    customer_id    VARCHAR(16) NOT NULL,
    gender         VARCHAR(16),
    age            INT,
    category       VARCHAR(32),
    quantity       INT,
    price          DECIMAL(10, 2),
    payment_method VARCHAR(32),
    invoice_date   DATE,
    shopping_mall  VARCHAR(64)
);
