-- Makes the synthetic sample shop. Every run gives the same rows.
--     rm shop.db && sqlite3 shop.db < scripts/shop.sql
BEGIN;

CREATE TABLE customers (
  id INTEGER PRIMARY KEY,
  first_name TEXT NOT NULL,
  last_name TEXT NOT NULL,
  email TEXT NOT NULL UNIQUE,
  phone TEXT,
  created_at TEXT NOT NULL -- UTC
);
CREATE TABLE products (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  category TEXT NOT NULL,
  price REAL NOT NULL CHECK (price >= 0), -- today's, in euros
  stock_quantity INTEGER NOT NULL CHECK (stock_quantity >= 0),
  created_at TEXT NOT NULL -- UTC
);
CREATE TABLE orders (
  id INTEGER PRIMARY KEY,
  customer_id INTEGER NOT NULL REFERENCES customers (id),
  order_date TEXT NOT NULL, -- UTC
  status TEXT NOT NULL CHECK (status IN ('new', 'processing', 'shipped', 'completed', 'cancelled')),
  total_amount REAL NOT NULL -- the sum of its items
);
CREATE TABLE order_items (
  id INTEGER PRIMARY KEY,
  order_id INTEGER NOT NULL REFERENCES orders (id),
  product_id INTEGER NOT NULL REFERENCES products (id),
  quantity INTEGER NOT NULL CHECK (quantity > 0),
  unit_price REAL NOT NULL -- as paid
);
CREATE INDEX orders_by_customer ON orders (customer_id);
CREATE INDEX items_by_order ON order_items (order_id);
CREATE INDEX items_by_product ON order_items (product_id);

-- Three throws from 0 to 999 for each number, from the Park-Miller generator: random() cannot be seeded.
CREATE TEMP TABLE dice (n INTEGER PRIMARY KEY, a, b, c);
WITH RECURSIVE throws (n, state) AS (
  VALUES (1, 20260101) UNION ALL SELECT n + 1, state * 48271 % 2147483647 FROM throws WHERE n < 6000
)
INSERT INTO dice SELECT n, state % 1000, state / 1000 % 1000, state / 1000000 % 1000 FROM throws;

WITH names (first, last) AS (VALUES (
  '["Anna","Ben","Chloé","David","Elif","Farid","Greta","Hugo","Inès","Jonas","Kaito","Lena","Mateo","Nadia","Oskar",
    "Priya","Quentin","Rosa","Søren","Tomás","Uma","Viktor","Wei","Ximena","Yusuf","Zoë","Amara","Łucja","Noah","Мария",
    "Emma"]',
  '["Andersen","Bianchi","Costa","Dubois","Eriksson","Fischer","García","Haddad","Ivanova","Jansen","Kowalski","Lindqvist",
    "Müller","Nguyen","O''Brien","Petrov","Quinn","Rossi","Silva","Tanaka","Usman","Varga","Weber","Yılmaz","Zhang",
    "Novák","Okafor","Patel","Smith"]'
)),
people AS (
  SELECT n, a, b, first ->> (n * 7 % 31) AS first_name, last ->> (n * 11 % 29) AS last_name FROM dice, names WHERE n <= 150
)
INSERT INTO customers
SELECT n, first_name, last_name,
  iif(first_name || last_name GLOB '*[^A-Za-z]*', 'customer' || n, lower(first_name || '.' || last_name)) || '@example.com',
  iif(a < 140, NULL, printf('+1-%d-555-01%02d', 202 + n / 100, n % 100)),
  datetime('2025-03-01', printf('+%d days', n * 39 / 10), printf('+%d seconds', 25000 + b * 55))
FROM people;

WITH shelves (category, goods) AS (VALUES
  ('Electronics', '{"Wireless Headphones":129.99,"USB-C Charger":24.99,"4K Monitor":349.0,"Mechanical Keyboard":89.9,
    "Webcam":59.99,"Portable SSD":109.0,"Smart Speaker":79.99,"E-Reader":139.0,"Wireless Mouse":29.99,"Tablet":429.0}'),
  ('Home & Kitchen', '{"Chef''s Knife":64.5,"Cast-Iron Pan":44.9,"French Press":27.5,"Desk Lamp":39.99,"Blender":84.0,
    "Linen Towels":22.0,"Electric Kettle":34.99,"Crème Brûlée Torch":19.9,"Wool Blanket":74.0,"Espresso Machine":279.0}'),
  ('Clothing', '{"Cotton T-Shirt":17.99,"Rain Jacket":119.0,"Merino Socks":13.5,"Denim Jeans":69.9,"Knitted Hat":21.0,
    "Leather Belt":35.0,"Hoodie":54.9,"Linen Shirt":49.0,"Winter Gloves":28.5,"Canvas Sneakers":62.0}'),
  ('Books', '{"Bread at Home":26.0,"A Field Guide to Birds":21.5,"SQL by Example":39.9,"The Night Ferry":12.99,
    "Atlas of Rivers":48.0,"Small Gardens":18.9,"Chess Openings":16.5,"Winter Poems":10.99,"Drawing Daily":23.0,
    "A History of Maps":31.0}'),
  ('Sports', '{"Yoga Mat":32.0,"Running Shoes":114.9,"Water Bottle":14.99,"Bike Helmet":67.5,"Dumbbell Set":92.0,
    "Tennis Racket":135.0,"Hiking Backpack":88.0,"Jump Rope":9.99,"Swim Goggles":18.5,"Camping Tent":199.0}')
),
goods AS (
  SELECT row_number() OVER (ORDER BY length(key) * 7 % 11, key) AS n, key, category, value
  FROM shelves, json_each(goods)
)
INSERT INTO products
SELECT goods.n, key, category, value, iif(a < 80, 0, b / 4),
  datetime('2025-01-06', printf('+%d days', goods.n * 5), printf('+%d seconds', 30000 + c * 30))
FROM goods JOIN dice ON dice.n = 200 + goods.n;

-- A fifth of the orders fall in the weeks before Christmas, and early customers order the most.
WITH dated AS (
  SELECT n, b, c,
    datetime('2026-01-01', printf('+%d days', iif(n % 5 = 0, 318 + a * 36 / 1000, a * 354 / 1000)),
      printf('+%d seconds', 21600 + (b * 1000 + c) % 64000)) AS at
  FROM dice WHERE n BETWEEN 301 AND 1050
)
INSERT INTO orders
SELECT row_number() OVER (ORDER BY at, n),
  1 + (SELECT count(*) FROM customers WHERE created_at < at) * b * (b + 400) / 1400000,
  at,
  CASE WHEN c < 80 THEN 'cancelled' WHEN at >= '2026-12-17' THEN 'new' WHEN at >= '2026-12-10' THEN 'processing'
    WHEN at >= '2026-11-24' THEN 'shipped' ELSE 'completed' END,
  0
FROM dated;

-- Each order has one item, and 1,150 more are dealt out. A step of 7 keeps an order's products apart.
WITH dealt AS (
  SELECT n, b, c, iif(n <= 2750, n - 2000, 1 + (a * 1000 + b) % 750) AS order_id FROM dice WHERE n BETWEEN 2001 AND 3900
),
placed AS (
  SELECT dealt.n, order_id, dealt.b, dealt.c,
    1 + (dice.a * dice.a / 20000 + 7 * (row_number() OVER (PARTITION BY order_id ORDER BY dealt.n) - 1)) % 50 AS product_id
  FROM dealt JOIN dice ON dice.n = 5000 + order_id
)
INSERT INTO order_items
SELECT row_number() OVER (ORDER BY order_id, n), order_id, product_id,
  CASE WHEN b < 700 THEN 1 WHEN b < 900 THEN 2 WHEN b < 970 THEN 3 ELSE 5 END,
  CAST(price * 100 + 0.5 AS INTEGER) * iif(c < 150, 90, 100) / 100 / 100.0
FROM placed JOIN products ON products.id = product_id;

UPDATE orders SET total_amount = (
  SELECT sum(quantity * CAST(unit_price * 100 + 0.5 AS INTEGER)) / 100.0 FROM order_items WHERE order_id = orders.id
);

COMMIT;
VACUUM;
